"""DICOM Segmentation objects that refer to their source images."""

import warnings
from collections.abc import Sequence
from copy import deepcopy
from io import BytesIO

import highdicom
import numpy as np
from pydicom import Dataset, uid
from pydicom.pixels import pack_bits
from pydicom.sr.codedict import codes

from tfmedseg import __version__
from tfmedseg.errors import InputError, UsageError
from tfmedseg.io import dicom_geometry as geometry
from tfmedseg.io.dicom import read_header
from tfmedseg.io.discover import is_dicom
from tfmedseg.io.scan import Scan

# The standard lets these be empty but not absent; anonymisers remove them all the same.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
_OLD_SEPARATORS = {"DA": ".", "TM": ":"}


def encode_segmentation(
    mask: np.ndarray, scan: Scan, class_names: Sequence[str], software: str
) -> bytes:
    if not scan.files or not is_dicom(scan.files[0]):
        raise UsageError(
            f"{scan.name}: a DICOM SEG must refer to a DICOM source, and this is none. "
            "Save the mask as .png or .nii.gz."
        )
    sources = [_as_source(read_header(path)) for path in scan.files]
    frames = _in_stored_order(mask.reshape(-1, *mask.shape[-2:]), scan, sources)
    is_placed = geometry.position(sources[0]) and geometry.orientation(sources[0])
    true_class = sources[0].get("SOPClassUID")
    if not is_placed:
        # Without positions highdicom takes one frame, of a few classes; it is put right below.
        sources[0].SOPClassUID = uid.SecondaryCaptureImageStorage
        sources[0].pop("FrameOfReferenceUID", None)
        sources[0].NumberOfFrames = 1
    content = BytesIO()
    # highdicom's warnings and errors quote header values, the patient's name among them.
    with warnings.catch_warnings(action="ignore"):
        try:
            segmentation = highdicom.seg.Segmentation(
                source_images=sources,
                pixel_array=frames if is_placed else frames[:1],
                segmentation_type="BINARY",
                segment_descriptions=_describe_segments(class_names, software),
                series_instance_uid=highdicom.UID(),
                series_number=1000,
                sop_instance_uid=highdicom.UID(),
                instance_number=1,
                manufacturer=software,
                manufacturer_model_name=software,
                software_versions=__version__,
                device_serial_number="0",
                series_description="Research segmentation, not for diagnosis",
                omit_empty_frames=False,
                specific_character_set="ISO_IR 192",
            )
            if not is_placed and len(frames) > 1:
                _extend_to_loop(segmentation, frames)
            for element in segmentation.iterall():
                if element.keyword == "ReferencedSOPClassUID":
                    element.value = true_class
            segmentation.save_as(content)
        except (AttributeError, KeyError, TypeError, ValueError):
            raise InputError(
                f"{scan.name}: the header lacks the ids or geometry that a DICOM SEG refers to. "
                "Save the mask as .png or .nii.gz."
            ) from None
    return content.getvalue()


def _as_source(header: Dataset) -> Dataset:
    for keyword in _MAY_BE_EMPTY:
        header.setdefault(keyword, None)
    for element in header:
        if element.VR in _OLD_SEPARATORS and isinstance(element.value, str):
            element.value = element.value.replace(_OLD_SEPARATORS[element.VR], "")
    if "PixelSpacing" in header and not header.get("SliceThickness"):
        header.SliceThickness = header.get("SpacingBetweenSlices") or 1
    return header


def _extend_to_loop(segmentation: Dataset, frames: np.ndarray) -> None:
    groups, planes = [], []
    for segment, first in enumerate(segmentation.PerFrameFunctionalGroupsSequence, 1):
        planes.append(frames == segment)
        for number in range(1, len(frames) + 1):
            groups.append(group := deepcopy(first))
            group.DerivationImageSequence[0].SourceImageSequence[0].ReferencedFrameNumber = number
    segmentation.PerFrameFunctionalGroupsSequence = groups
    segmentation.NumberOfFrames = len(groups)
    segmentation.PixelData = pack_bits(np.concatenate(planes))


def _in_stored_order(frames: np.ndarray, scan: Scan, sources: list[Dataset]) -> np.ndarray:
    """The reader sorts a multi-frame volume by position; the SEG must follow the file."""
    if len(sources) > 1 or len(frames) == 1 or scan.affine is None:
        return frames
    positions = np.array([geometry.position(sources[0], i) for i in range(len(frames))], float)
    order, _ = geometry.stack_slices(sources[0], positions, scan.name)
    return frames[np.argsort(order)]


def _describe_segments(
    class_names: Sequence[str], software: str
) -> list[highdicom.seg.SegmentDescription]:
    algorithm = highdicom.AlgorithmIdentificationSequence(
        software, codes.DCM.ArtificialIntelligence, __version__
    )
    return [
        highdicom.seg.SegmentDescription(
            segment_number=number,
            segment_label=name.replace("\\", "/")[:64],
            segmented_property_category=codes.SCT.Tissue,
            segmented_property_type=codes.SCT.Tissue,
            algorithm_type="AUTOMATIC",
            algorithm_identification=algorithm,
        )
        for number, name in enumerate(class_names[1:], 1)
    ]
