from tfmedseg.cli.options import Json
from tfmedseg.cli.output import print_json, print_table


def list_models(as_json: Json = False) -> None:
    """Show the presets and the architectures."""
    from tfmedseg.model_folder import PRESETS, preset_names, read_info
    from tfmedseg.models import ARCHITECTURES

    presets = [
        {"name": name, "architecture": info.architecture, "description": info.description}
        for name, info in ((name, read_info(PRESETS / name)) for name in preset_names())
    ]
    architectures = [{"name": name, "description": a.summary} for name, a in ARCHITECTURES.items()]
    if as_json:
        print_json({"presets": presets, "architectures": architectures})
        return
    print_table(["Preset", "Architecture", ""], [list(row.values()) for row in presets])
    print_table(["Architecture", ""], [list(row.values()) for row in architectures])
