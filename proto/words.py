"""How the log, a recording and the shell put a message into words."""

from . import guidance_pb2 as pb

_PHASES = {pb.BREATHING_PHASE_OUT: "breathed out", pb.BREATHING_PHASE_IN: "breathed in"}


def describe_keyframe(keyframe: pb.KeyframeInfo) -> str:
    force = f"{keyframe.force_n:.1f} N" if keyframe.HasField("force_n") else "an unknown force"
    return f"taken at {force}, {_PHASES.get(keyframe.breathing_phase, 'breathing phase unknown')}"
