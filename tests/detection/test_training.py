import tfmedseg


def test_a_detector_learns_from_masks(detector, films):
    result = tfmedseg.evaluate(films, detector)
    print(result.summary(), (detector.folder / "log.csv").read_text())
    assert result.headline > 0.8
