from pathlib import Path
from typing import Annotated

from typer import Option

from tfmedseg.cli.output import say

_PRESET = "breast-ultrasound"


def demo(out: Annotated[Path, Option(help="Where to write.")] = Path("tfmedseg-demo")) -> None:
    """Outline a mass in a generated ultrasound image, offline."""
    from tfmedseg.evaluation.measures import dice_between
    from tfmedseg.inference import Segmenter
    from tfmedseg.io.write import write_picture
    from tfmedseg.phantom import ultrasound_phantom

    image, truth = ultrasound_phantom()
    result = Segmenter.load(_PRESET).predict(image)
    write_picture(out / "phantom.png", image, result.scan)
    result.save_overlay(out / "overlay.png")
    say(f"Ran {_PRESET} on a generated phantom.")
    for region in result.regions:
        say(f"  Found: {region.longest_diameter:.0f} px across, confidence {region.confidence:.2f}")
    say(f"  Dice against the mass as drawn: {dice_between(truth, result.mask):.2f}")
    say(f"Open {out / 'overlay.png'} to see the outline.")
    say()
    say("Next, try:")
    say(f"  tfmedseg predict YOUR_SCANS --model {_PRESET} --out masks --overlay")
    say("  tfmedseg train YOUR_DATA --out runs/first --minutes 5")
