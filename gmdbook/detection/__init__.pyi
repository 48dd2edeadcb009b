from .background import Background as Background
from .detector import Detector as Detector
from .joint import JointSearch as JointSearch
from .precision import average_precision as average_precision
from .precision import mean_average_precision as mean_average_precision
from .scenes import make_scenes as make_scenes
from .scoring import score_detections as score_detections
