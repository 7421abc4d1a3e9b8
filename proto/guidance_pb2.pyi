from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    STATE_NOT_READY: _ClassVar[State]
    STATE_DEFORMED: _ClassVar[State]
    STATE_RIGID_ONLY: _ClassVar[State]
    STATE_NO_CONTACT: _ClassVar[State]
    STATE_FROZEN: _ClassVar[State]
    STATE_INVALID: _ClassVar[State]

class Support(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SUPPORT_OUTSIDE_VOLUME: _ClassVar[Support]
    SUPPORT_EXTRAPOLATED: _ClassVar[Support]
    SUPPORT_MEASURED: _ClassVar[Support]

class BreathingPhase(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    BREATHING_PHASE_UNKNOWN: _ClassVar[BreathingPhase]
    BREATHING_PHASE_OUT: _ClassVar[BreathingPhase]
    BREATHING_PHASE_IN: _ClassVar[BreathingPhase]

class Direction(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DIRECTION_UNSPECIFIED: _ClassVar[Direction]
    DIRECTION_NOW_FROM_CBCT: _ClassVar[Direction]
    DIRECTION_CBCT_FROM_NOW: _ClassVar[Direction]
STATE_NOT_READY: State
STATE_DEFORMED: State
STATE_RIGID_ONLY: State
STATE_NO_CONTACT: State
STATE_FROZEN: State
STATE_INVALID: State
SUPPORT_OUTSIDE_VOLUME: Support
SUPPORT_EXTRAPOLATED: Support
SUPPORT_MEASURED: Support
BREATHING_PHASE_UNKNOWN: BreathingPhase
BREATHING_PHASE_OUT: BreathingPhase
BREATHING_PHASE_IN: BreathingPhase
DIRECTION_UNSPECIFIED: Direction
DIRECTION_NOW_FROM_CBCT: Direction
DIRECTION_CBCT_FROM_NOW: Direction

class UpdateRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Update(_message.Message):
    __slots__ = ("state", "reason", "sequence", "age_s", "held_s", "force_n", "warnings", "provenance", "ultrasound", "lps_from_ultrasound", "stiffness", "lps_from_pixel", "slice_hu", "rigid_slice_hu", "field_mm", "support", "targets")
    STATE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    AGE_S_FIELD_NUMBER: _ClassVar[int]
    HELD_S_FIELD_NUMBER: _ClassVar[int]
    FORCE_N_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    PROVENANCE_FIELD_NUMBER: _ClassVar[int]
    ULTRASOUND_FIELD_NUMBER: _ClassVar[int]
    LPS_FROM_ULTRASOUND_FIELD_NUMBER: _ClassVar[int]
    STIFFNESS_FIELD_NUMBER: _ClassVar[int]
    LPS_FROM_PIXEL_FIELD_NUMBER: _ClassVar[int]
    SLICE_HU_FIELD_NUMBER: _ClassVar[int]
    RIGID_SLICE_HU_FIELD_NUMBER: _ClassVar[int]
    FIELD_MM_FIELD_NUMBER: _ClassVar[int]
    SUPPORT_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    state: State
    reason: str
    sequence: int
    age_s: float
    held_s: float
    force_n: float
    warnings: _containers.RepeatedScalarFieldContainer[str]
    provenance: Provenance
    ultrasound: GreyImage
    lps_from_ultrasound: _containers.RepeatedScalarFieldContainer[float]
    stiffness: Grid
    lps_from_pixel: _containers.RepeatedScalarFieldContainer[float]
    slice_hu: Grid
    rigid_slice_hu: Grid
    field_mm: Grid
    support: Runs
    targets: _containers.RepeatedCompositeFieldContainer[Target]
    def __init__(self, state: _Optional[_Union[State, str]] = ..., reason: _Optional[str] = ..., sequence: _Optional[int] = ..., age_s: _Optional[float] = ..., held_s: _Optional[float] = ..., force_n: _Optional[float] = ..., warnings: _Optional[_Iterable[str]] = ..., provenance: _Optional[_Union[Provenance, _Mapping]] = ..., ultrasound: _Optional[_Union[GreyImage, _Mapping]] = ..., lps_from_ultrasound: _Optional[_Iterable[float]] = ..., stiffness: _Optional[_Union[Grid, _Mapping]] = ..., lps_from_pixel: _Optional[_Iterable[float]] = ..., slice_hu: _Optional[_Union[Grid, _Mapping]] = ..., rigid_slice_hu: _Optional[_Union[Grid, _Mapping]] = ..., field_mm: _Optional[_Union[Grid, _Mapping]] = ..., support: _Optional[_Union[Runs, _Mapping]] = ..., targets: _Optional[_Iterable[_Union[Target, _Mapping]]] = ...) -> None: ...

class Provenance(_message.Message):
    __slots__ = ("boot_id", "case_id", "volume_id", "calibration_id", "keyframe_id", "models", "backend")
    BOOT_ID_FIELD_NUMBER: _ClassVar[int]
    CASE_ID_FIELD_NUMBER: _ClassVar[int]
    VOLUME_ID_FIELD_NUMBER: _ClassVar[int]
    CALIBRATION_ID_FIELD_NUMBER: _ClassVar[int]
    KEYFRAME_ID_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    BACKEND_FIELD_NUMBER: _ClassVar[int]
    boot_id: str
    case_id: str
    volume_id: str
    calibration_id: str
    keyframe_id: str
    models: _containers.RepeatedScalarFieldContainer[str]
    backend: str
    def __init__(self, boot_id: _Optional[str] = ..., case_id: _Optional[str] = ..., volume_id: _Optional[str] = ..., calibration_id: _Optional[str] = ..., keyframe_id: _Optional[str] = ..., models: _Optional[_Iterable[str]] = ..., backend: _Optional[str] = ...) -> None: ...

class GreyImage(_message.Message):
    __slots__ = ("rows", "columns", "pixels")
    ROWS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    PIXELS_FIELD_NUMBER: _ClassVar[int]
    rows: int
    columns: int
    pixels: bytes
    def __init__(self, rows: _Optional[int] = ..., columns: _Optional[int] = ..., pixels: _Optional[bytes] = ...) -> None: ...

class Grid(_message.Message):
    __slots__ = ("planes", "rows", "columns", "scale", "steps", "long_steps")
    PLANES_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    LONG_STEPS_FIELD_NUMBER: _ClassVar[int]
    planes: int
    rows: int
    columns: int
    scale: float
    steps: bytes
    long_steps: bytes
    def __init__(self, planes: _Optional[int] = ..., rows: _Optional[int] = ..., columns: _Optional[int] = ..., scale: _Optional[float] = ..., steps: _Optional[bytes] = ..., long_steps: _Optional[bytes] = ...) -> None: ...

class Runs(_message.Message):
    __slots__ = ("values", "lengths")
    VALUES_FIELD_NUMBER: _ClassVar[int]
    LENGTHS_FIELD_NUMBER: _ClassVar[int]
    values: bytes
    lengths: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, values: _Optional[bytes] = ..., lengths: _Optional[_Iterable[int]] = ...) -> None: ...

class Target(_message.Message):
    __slots__ = ("name", "planned_mm", "now_mm", "support")
    NAME_FIELD_NUMBER: _ClassVar[int]
    PLANNED_MM_FIELD_NUMBER: _ClassVar[int]
    NOW_MM_FIELD_NUMBER: _ClassVar[int]
    SUPPORT_FIELD_NUMBER: _ClassVar[int]
    name: str
    planned_mm: _containers.RepeatedScalarFieldContainer[float]
    now_mm: _containers.RepeatedScalarFieldContainer[float]
    support: _containers.RepeatedScalarFieldContainer[Support]
    def __init__(self, name: _Optional[str] = ..., planned_mm: _Optional[_Iterable[float]] = ..., now_mm: _Optional[_Iterable[float]] = ..., support: _Optional[_Iterable[_Union[Support, str]]] = ...) -> None: ...

class GetStatusRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Status(_message.Message):
    __slots__ = ("version", "state", "reason", "warnings", "provenance", "volume", "pending_volume", "keyframes", "keyframe", "sweeping", "known_point", "pending_lc2", "lc2_applied", "recording", "video_hz", "processed_hz", "dropped_frames", "clients")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    PROVENANCE_FIELD_NUMBER: _ClassVar[int]
    VOLUME_FIELD_NUMBER: _ClassVar[int]
    PENDING_VOLUME_FIELD_NUMBER: _ClassVar[int]
    KEYFRAMES_FIELD_NUMBER: _ClassVar[int]
    KEYFRAME_FIELD_NUMBER: _ClassVar[int]
    SWEEPING_FIELD_NUMBER: _ClassVar[int]
    KNOWN_POINT_FIELD_NUMBER: _ClassVar[int]
    PENDING_LC2_FIELD_NUMBER: _ClassVar[int]
    LC2_APPLIED_FIELD_NUMBER: _ClassVar[int]
    RECORDING_FIELD_NUMBER: _ClassVar[int]
    VIDEO_HZ_FIELD_NUMBER: _ClassVar[int]
    PROCESSED_HZ_FIELD_NUMBER: _ClassVar[int]
    DROPPED_FRAMES_FIELD_NUMBER: _ClassVar[int]
    CLIENTS_FIELD_NUMBER: _ClassVar[int]
    version: str
    state: State
    reason: str
    warnings: _containers.RepeatedScalarFieldContainer[str]
    provenance: Provenance
    volume: VolumeInfo
    pending_volume: VolumeInfo
    keyframes: int
    keyframe: KeyframeInfo
    sweeping: bool
    known_point: KnownPointCheck
    pending_lc2: Lc2Result
    lc2_applied: bool
    recording: bool
    video_hz: float
    processed_hz: float
    dropped_frames: int
    clients: int
    def __init__(self, version: _Optional[str] = ..., state: _Optional[_Union[State, str]] = ..., reason: _Optional[str] = ..., warnings: _Optional[_Iterable[str]] = ..., provenance: _Optional[_Union[Provenance, _Mapping]] = ..., volume: _Optional[_Union[VolumeInfo, _Mapping]] = ..., pending_volume: _Optional[_Union[VolumeInfo, _Mapping]] = ..., keyframes: _Optional[int] = ..., keyframe: _Optional[_Union[KeyframeInfo, _Mapping]] = ..., sweeping: bool = ..., known_point: _Optional[_Union[KnownPointCheck, _Mapping]] = ..., pending_lc2: _Optional[_Union[Lc2Result, _Mapping]] = ..., lc2_applied: bool = ..., recording: bool = ..., video_hz: _Optional[float] = ..., processed_hz: _Optional[float] = ..., dropped_frames: _Optional[int] = ..., clients: _Optional[int] = ...) -> None: ...

class VolumeHeader(_message.Message):
    __slots__ = ("total_bytes", "series")
    TOTAL_BYTES_FIELD_NUMBER: _ClassVar[int]
    SERIES_FIELD_NUMBER: _ClassVar[int]
    total_bytes: int
    series: str
    def __init__(self, total_bytes: _Optional[int] = ..., series: _Optional[str] = ...) -> None: ...

class VolumeChunk(_message.Message):
    __slots__ = ("header", "file_index", "data")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    FILE_INDEX_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    header: VolumeHeader
    file_index: int
    data: bytes
    def __init__(self, header: _Optional[_Union[VolumeHeader, _Mapping]] = ..., file_index: _Optional[int] = ..., data: _Optional[bytes] = ...) -> None: ...

class LoadVolumeResponse(_message.Message):
    __slots__ = ("volume", "series", "patient")
    VOLUME_FIELD_NUMBER: _ClassVar[int]
    SERIES_FIELD_NUMBER: _ClassVar[int]
    PATIENT_FIELD_NUMBER: _ClassVar[int]
    volume: VolumeInfo
    series: _containers.RepeatedCompositeFieldContainer[Series]
    patient: str
    def __init__(self, volume: _Optional[_Union[VolumeInfo, _Mapping]] = ..., series: _Optional[_Iterable[_Union[Series, _Mapping]]] = ..., patient: _Optional[str] = ...) -> None: ...

class Series(_message.Message):
    __slots__ = ("key", "description")
    KEY_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    key: str
    description: str
    def __init__(self, key: _Optional[str] = ..., description: _Optional[str] = ...) -> None: ...

class VolumeInfo(_message.Message):
    __slots__ = ("volume_id", "description", "size", "spacing_mm")
    VOLUME_ID_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    SPACING_MM_FIELD_NUMBER: _ClassVar[int]
    volume_id: str
    description: str
    size: _containers.RepeatedScalarFieldContainer[int]
    spacing_mm: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, volume_id: _Optional[str] = ..., description: _Optional[str] = ..., size: _Optional[_Iterable[int]] = ..., spacing_mm: _Optional[_Iterable[float]] = ...) -> None: ...

class ConfirmVolumeRequest(_message.Message):
    __slots__ = ("volume_id",)
    VOLUME_ID_FIELD_NUMBER: _ClassVar[int]
    volume_id: str
    def __init__(self, volume_id: _Optional[str] = ...) -> None: ...

class SetKeyframeRequest(_message.Message):
    __slots__ = ("breathing_phase",)
    BREATHING_PHASE_FIELD_NUMBER: _ClassVar[int]
    breathing_phase: BreathingPhase
    def __init__(self, breathing_phase: _Optional[_Union[BreathingPhase, str]] = ...) -> None: ...

class KeyframeInfo(_message.Message):
    __slots__ = ("force_n", "breathing_phase")
    FORCE_N_FIELD_NUMBER: _ClassVar[int]
    BREATHING_PHASE_FIELD_NUMBER: _ClassVar[int]
    force_n: float
    breathing_phase: BreathingPhase
    def __init__(self, force_n: _Optional[float] = ..., breathing_phase: _Optional[_Union[BreathingPhase, str]] = ...) -> None: ...

class SetSweepRequest(_message.Message):
    __slots__ = ("sweeping",)
    SWEEPING_FIELD_NUMBER: _ClassVar[int]
    sweeping: bool
    def __init__(self, sweeping: bool = ...) -> None: ...

class TareRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Pose(_message.Message):
    __slots__ = ("tool", "tracker_from_tool", "time_s")
    TOOL_FIELD_NUMBER: _ClassVar[int]
    TRACKER_FROM_TOOL_FIELD_NUMBER: _ClassVar[int]
    TIME_S_FIELD_NUMBER: _ClassVar[int]
    tool: str
    tracker_from_tool: _containers.RepeatedScalarFieldContainer[float]
    time_s: float
    def __init__(self, tool: _Optional[str] = ..., tracker_from_tool: _Optional[_Iterable[float]] = ..., time_s: _Optional[float] = ...) -> None: ...

class PushPosesResponse(_message.Message):
    __slots__ = ("poses",)
    POSES_FIELD_NUMBER: _ClassVar[int]
    poses: int
    def __init__(self, poses: _Optional[int] = ...) -> None: ...

class MapPointsRequest(_message.Message):
    __slots__ = ("direction", "points_mm")
    DIRECTION_FIELD_NUMBER: _ClassVar[int]
    POINTS_MM_FIELD_NUMBER: _ClassVar[int]
    direction: Direction
    points_mm: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, direction: _Optional[_Union[Direction, str]] = ..., points_mm: _Optional[_Iterable[float]] = ...) -> None: ...

class MapPointsResponse(_message.Message):
    __slots__ = ("points_mm", "support", "sequence")
    POINTS_MM_FIELD_NUMBER: _ClassVar[int]
    SUPPORT_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    points_mm: _containers.RepeatedScalarFieldContainer[float]
    support: _containers.RepeatedScalarFieldContainer[Support]
    sequence: int
    def __init__(self, points_mm: _Optional[_Iterable[float]] = ..., support: _Optional[_Iterable[_Union[Support, str]]] = ..., sequence: _Optional[int] = ...) -> None: ...

class SetTargetRequest(_message.Message):
    __slots__ = ("name", "planned_mm", "volume_id")
    NAME_FIELD_NUMBER: _ClassVar[int]
    PLANNED_MM_FIELD_NUMBER: _ClassVar[int]
    VOLUME_ID_FIELD_NUMBER: _ClassVar[int]
    name: str
    planned_mm: _containers.RepeatedScalarFieldContainer[float]
    volume_id: str
    def __init__(self, name: _Optional[str] = ..., planned_mm: _Optional[_Iterable[float]] = ..., volume_id: _Optional[str] = ...) -> None: ...

class CheckKnownPointRequest(_message.Message):
    __slots__ = ("cbct_mm", "column", "row")
    CBCT_MM_FIELD_NUMBER: _ClassVar[int]
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    ROW_FIELD_NUMBER: _ClassVar[int]
    cbct_mm: _containers.RepeatedScalarFieldContainer[float]
    column: float
    row: float
    def __init__(self, cbct_mm: _Optional[_Iterable[float]] = ..., column: _Optional[float] = ..., row: _Optional[float] = ...) -> None: ...

class KnownPointCheck(_message.Message):
    __slots__ = ("error_mm", "tolerance_mm", "passed")
    ERROR_MM_FIELD_NUMBER: _ClassVar[int]
    TOLERANCE_MM_FIELD_NUMBER: _ClassVar[int]
    PASSED_FIELD_NUMBER: _ClassVar[int]
    error_mm: float
    tolerance_mm: float
    passed: bool
    def __init__(self, error_mm: _Optional[float] = ..., tolerance_mm: _Optional[float] = ..., passed: bool = ...) -> None: ...

class RunLc2Request(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Lc2Result(_message.Message):
    __slots__ = ("result_id", "acceptable", "reason", "similarity_before", "similarity_after", "shift_mm", "rotation_deg", "corrected_from_lps")
    RESULT_ID_FIELD_NUMBER: _ClassVar[int]
    ACCEPTABLE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    SIMILARITY_BEFORE_FIELD_NUMBER: _ClassVar[int]
    SIMILARITY_AFTER_FIELD_NUMBER: _ClassVar[int]
    SHIFT_MM_FIELD_NUMBER: _ClassVar[int]
    ROTATION_DEG_FIELD_NUMBER: _ClassVar[int]
    CORRECTED_FROM_LPS_FIELD_NUMBER: _ClassVar[int]
    result_id: str
    acceptable: bool
    reason: str
    similarity_before: float
    similarity_after: float
    shift_mm: float
    rotation_deg: float
    corrected_from_lps: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, result_id: _Optional[str] = ..., acceptable: bool = ..., reason: _Optional[str] = ..., similarity_before: _Optional[float] = ..., similarity_after: _Optional[float] = ..., shift_mm: _Optional[float] = ..., rotation_deg: _Optional[float] = ..., corrected_from_lps: _Optional[_Iterable[float]] = ...) -> None: ...

class AcceptLc2Request(_message.Message):
    __slots__ = ("result_id",)
    RESULT_ID_FIELD_NUMBER: _ClassVar[int]
    result_id: str
    def __init__(self, result_id: _Optional[str] = ...) -> None: ...

class UndoLc2Request(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class SetRecordingRequest(_message.Message):
    __slots__ = ("recording",)
    RECORDING_FIELD_NUMBER: _ClassVar[int]
    recording: bool
    def __init__(self, recording: bool = ...) -> None: ...

class EndCaseRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
