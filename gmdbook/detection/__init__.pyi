from .background import Background as Background
from .detector import Detector as Detector
from .scenes import make_scenes as make_scenes
from .scoring import score_detections as score_detections
