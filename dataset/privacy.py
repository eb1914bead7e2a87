"""The allow-list for metadata: which fields may be shared, and which values they may hold.

No field is trusted by its name alone. Each must hold numbers, or words from a closed list, so a
name or a date typed into an allowed field does not get through either.
"""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

_NUMBERS = frozenset(
    """
    AcquisitionDuration AcquisitionMatrixPE AcquisitionVoxelSize BackgroundSuppression
    BackgroundSuppressionNumberPulses BackgroundSuppressionPulseTime BandwidthPerPixelPhaseEncode
    BaseResolution BolusCutOffDelayTime BolusCutOffFlag DelayAfterTrigger DelayTime
    DerivedVendorReportedEchoSpacing DwellTime EchoNumber EchoTime EchoTime1 EchoTime2
    EchoTrainLength EffectiveEchoSpacing EstimatedEffectiveEchoSpacing EstimatedTotalReadoutTime
    FlipAngle FrameAcquisitionDuration ImageOrientationPatientDICOM InversionTime LabelingDuration
    LabelingEfficiency LookLocker M0Estimate MTState MagneticFieldStrength
    MultibandAccelerationFactor NonlinearGradientCorrection NumberOfAverages
    NumberOfVolumesDiscardedByScanner NumberOfVolumesDiscardedByUser NumberShots
    ParallelReductionFactorInPlane ParallelReductionFactorOutOfPlane PartialFourier PercentPhaseFOV
    PercentSampling PhaseEncodingSteps PhaseResolution PixelBandwidth PostLabelingDelay
    ReconMatrixPE RepetitionTime RepetitionTimeExcitation RepetitionTimePreparation
    SamplingFrequency SliceThickness SliceTiming SpacingBetweenSlices SpoilingRFPhaseIncrement
    SpoilingState StartTime TotalAcquiredPairs TotalReadoutTime VascularCrushing VolumeTiming
    WaterFatShift
    """.split()  # noqa: SIM905
)
_LARGEST_NUMBER = 100_000  # a date typed as a number is larger

_AXES = "i j k"
_WORDS = {
    "ArterialSpinLabelingType": "casl pcasl pasl",
    "BodyPart": "brain head",
    "ImageType": "original derived primary secondary other none m p r i nd norm dis2d dis3d mosaic "
    "mb fmri diffusion magnitude phase real imaginary ffe se ir uni mean moco filtered",
    "InPlanePhaseEncodingDirectionDICOM": "row col",
    "M0Type": "separate included estimate absent",
    "MRAcquisitionType": "1d 2d 3d",
    "Manufacturer": "siemens healthineers healthcare philips ge general electric medical systems "
    "canon toshiba uih united imaging hitachi fujifilm bruker hyperfine",
    "ManufacturersModelName": "magnetom prisma fit trio tim triotim skyra verio vida avanto aera "
    "espree sonata symphony allegra terra cima sola lumina altea biograph mmr connectom vision x "
    "investigational device achieva dstream ingenia intera gyroscan elition ambition cx ingenuity "
    "discovery signa genesis optima premier architect pioneer explorer voyager artist excite uhp "
    "hdx hdxt hd mr mr750 mr750w mr450 mr450w mr7700 vantage galan titan orian umr swoop 3t 7t",
    "Modality": "mr",
    "PatientPosition": "hfs hfp ffs ffp hfdr hfdl",
    "PhaseEncodingAxis": _AXES,
    "PhaseEncodingDirection": _AXES,
    "ScanningSequence": "se ir gr ep rm",
    "SequenceVariant": "sk mtc ss trss sp mp osp none",
    "SliceEncodingDirection": _AXES,
    "Units": "hz rad s t arbitrary",
}
_SEPARATORS = re.compile(r"[ _\\/,-]+")
_LINKS = ("B0FieldIdentifier", "B0FieldSource")


def safe_metadata(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """The acquisition fields of a sidecar that cannot identify anybody."""
    safe = {}
    for key, value in metadata.items():
        if (key in _NUMBERS and _is_numeric(value)) or _is_worded(value, _WORDS.get(key, "")):
            safe[key] = value
        elif key in _LINKS:
            safe[key] = _renamed(value)
    return safe


def _is_numeric(value: object) -> bool:
    items = value if isinstance(value, list) else [value]
    return all(isinstance(item, int | float) and abs(item) < _LARGEST_NUMBER for item in items)


def _is_worded(value: object, vocabulary: str) -> bool:
    items = value if isinstance(value, list) else [value]
    if not vocabulary or not all(isinstance(item, str) for item in items):
        return False
    words = set(_SEPARATORS.split(" ".join(map(str, items)).lower())) - {""}
    return words <= set(vocabulary.split())


def _renamed(identifier: object) -> object:
    """Field maps find their runs by a free-text name. Any other name links them as well."""
    if isinstance(identifier, list):
        return [_renamed(item) for item in identifier]
    return "field" + hashlib.sha256(str(identifier).encode()).hexdigest()[:5]
