"""The tags under which classes are stored.

A tag never changes, wherever its class moves and whatever it comes to be called. A file names only
tags, so it cannot make `load` import anything but the modules in this table.
"""

import dataclasses
import inspect
import pkgutil
from collections.abc import Callable
from typing import Any, TypeVar

from gmdbook.errors import GmdbookError
from gmdbook.values import Record

#: Each tag, and where its class is in the package. A module is imported when a file needs it.
TAGS = {
    "AnomalyDetector": "anomaly.detector:AnomalyDetector",
    "ZoneReferences": "anomaly.matching:ZoneReferences",
    "AnomalyBlend": "anomaly.scales:Blend",
    "AnomalyDescription": "anomaly.scales:Description",
    "AnomalyScale": "anomaly.scales:Scale",
    "UsualMisfit": "anomaly.scales:Usual",
    "Combination": "classifiers.combination:Combination",
    "KernelDensityClassifier": "classifiers.kernel_density:KernelDensityClassifier",
    "AssociativeMemoryClassifier": "classifiers.memory:AssociativeMemoryClassifier",
    "MixtureClassifier": "classifiers.mixture:MixtureClassifier",
    "NeighborsClassifier": "classifiers.neighbors:NeighborsClassifier",
    "VariableWidthClassifier": "classifiers.variable_width:VariableWidthClassifier",
    "VirtualData": "classifiers.virtual:VirtualData",
    "Components": "densities.mixtures.components:Components",
    "Stage": "densities.mixtures.components:Stage",
    "GaussianMixture": "densities.mixtures.gaussian_mixture:GaussianMixture",
    "MixtureDensity": "densities.mixtures.recognition:MixtureDensity",
    "LocalTangents": "densities.mixtures.tangents:LocalTangents",
    "References": "densities.references:References",
    "SlidingReferences": "densities.references:SlidingReferences",
    "LabelledEquilibria": "densities.svdd.attractors:LabelledEquilibria",
    "SVDD": "densities.svdd.description:SVDD",
    "GradientSystem": "densities.svdd.gradient_system:GradientSystem",
    "Background": "detection.background:Background",
    "Detector": "detection.detector:Detector",
    "JointSearch": "detection.joint:JointSearch",
    "BackgroundTuning": "detection.tuning:BackgroundTuning",
    "DetectorTuning": "detection.tuning:DetectorTuning",
    "JointTuning": "detection.tuning:JointTuning",
    "StrokeTuning": "detection.tuning:StrokeTuning",
    "TemplateTuning": "detection.tuning:TemplateTuning",
    "WindowTuning": "detection.tuning:WindowTuning",
    "MarkedCalibration": "detection.marked.cascade:Calibration",
    "MarkedCascade": "detection.marked.cascade:Cascade",
    "MarkedCropViews": "detection.marked.crops:CropViews",
    "MarkedDetector": "detection.marked.detector:MarkedDetector",
    "MarkedStages": "detection.marked.learning:Stages",
    "MarkedColours": "detection.marked.octaves:Colours",
    "MarkedKernels": "detection.marked.rescoring:Kernels",
    "MarkedRescorer": "detection.marked.rescoring:Rescorer",
    "MarkedScan": "detection.marked.scan:Scan",
    "MarkedTokens": "detection.marked.tokens:Tokens",
    "Distortion": "distances.distortion:Distortion",
    "Cosine": "distances.euclidean:Cosine",
    "Euclidean": "distances.euclidean:Euclidean",
    "ShortlistTuning": "distances.metric:ShortlistTuning",
    "ShiftManifold": "distances.shift_manifold:ShiftManifold",
    "Space": "distances.space:Space",
    "Tangent": "distances.tangent:Tangent",
    "ImageCoding": "features.base:ImageCoding",
    "EdgeMap": "features.edges:EdgeMap",
    "LogColours": "features.energies:LogColours",
    "OrientedEnergies": "features.energies:OrientedEnergies",
    "AngularSpectrum": "features.fourier:AngularSpectrum",
    "FourierMellin": "features.fourier:FourierMellin",
    "PowerSpectrum": "features.fourier:PowerSpectrum",
    "LDA": "features.lda:LDA",
    "HuMoments": "features.moments:HuMoments",
    "ZernikeMoments": "features.moments:ZernikeMoments",
    "GreyLevelNormalizer": "features.normalisation:GreyLevelNormalizer",
    "MomentNormalizer": "features.normalisation:MomentNormalizer",
    "Smoothing": "features.normalisation:Smoothing",
    "UnitLength": "features.normalisation:UnitLength",
    "GradientOrientations": "features.orientations:GradientOrientations",
    "OrientationPatterns": "features.patterns:OrientationPatterns",
    "PatchPatterns": "features.patches:PatchPatterns",
    "CovariancePooling": "features.pooling:CovariancePooling",
    "GridPooling": "features.pooling:GridPooling",
    "PretrainedFeatures": "features.pretrained:PretrainedFeatures",
    "PCA": "features.pca:PCA",
    "FiniteTangents": "images.finite_tangents:FiniteTangents",
    "Rotations": "images.transformations:Rotations",
    "Scalings": "images.transformations:Scalings",
    "Shifts": "images.transformations:Shifts",
    "Thickness": "images.transformations:Thickness",
    "VirtualRows": "images.transformations:VirtualRows",
    "InputRecord": "inputs.record:InputRecord",
    "TrainingSet": "inputs.training:TrainingSet",
    "InvariantClassifier": "invariant.classifier:InvariantClassifier",
    "Augmentation": "invariant.augmentation:Augmentation",
    "ByteRows": "invariant.byte_rows:ByteRows",
    "EvenExposure": "invariant.candidates:EvenExposure",
    "UsersTransformer": "invariant.candidates:UsersTransformer",
    "Embedding": "invariant.embedding:Embedding",
    "Ensemble": "invariant.ensemble:Ensemble",
    "SizeModel": "invariant.file_sizes:SizeModel",
    "HeldOut": "invariant.held_out:HeldOut",
    "KernelRidge": "invariant.kernel_ridge:KernelRidge",
    "RidgeSettings": "invariant.kernel_ridge:RidgeSettings",
    "LocalModels": "invariant.local_models:LocalModels",
    "Matcher": "invariant.matching:Matcher",
    "NetworkViews": "invariant.network:NetworkViews",
    "Novelty": "invariant.novelty:Novelty",
    "Reranker": "invariant.reranking:Reranker",
    "Targets": "invariant.targets:Targets",
    "Selection": "invariant.view_selection:Selection",
    "Scaling": "invariant.views:Scaling",
    "Source": "invariant.views:Source",
    "View": "invariant.views:View",
}

#: Users' tags are kept apart, so that no later release can take one of them.
_USER = "user:"
_registered: dict[str, Any] = {}
_tags_of_registered: dict[Any, str] = {}

_Registered = TypeVar("_Registered", bound=Callable[..., Any])


def register(kind: _Registered, tag: str | None = None) -> _Registered:
    """Let `gmdbook.save` and `gmdbook.load` handle a class or function that is not gmdbook's.

    Call it, or use it as a decorator, in the program that saves and in the one that loads.

    Parameters
    ----------
    kind : a distance, transformer or scikit-learn estimator whose attributes are arrays, numbers,
        text or other things that can be saved; or a function, as a ``FunctionTransformer`` holds.
    tag : its name in the file; by default its own. Keep the tag when you rename the class.

    Examples
    --------
    >>> from sklearn.preprocessing import StandardScaler
    >>> register(StandardScaler).__name__
    'StandardScaler'
    """
    _check_storable(kind)
    name = kind.__name__ if tag is None else tag
    if not isinstance(name, str) or name in ("", "<lambda>"):
        raise GmdbookError(f"tag must be a name, and a lambda needs one; got {name!r}.")
    # Running a notebook's cell again makes a new class of the same name, which takes the tag over.
    earlier = _registered.get(_USER + name, kind)
    if full_name(earlier) != full_name(kind):
        raise GmdbookError(f"The tag {name!r} is taken by {full_name(earlier)}: give another tag.")
    _registered[_USER + name] = kind
    _tags_of_registered[kind] = _USER + name
    return kind


def _check_storable(kind: Any) -> None:
    if not (callable(kind) and hasattr(kind, "__name__")):
        raise GmdbookError(f"register takes a class or a function; got {kind!r}.")
    if not isinstance(kind, type):
        return
    if kind.__new__ is not object.__new__:
        raise GmdbookError(f"{full_name(kind)} keeps its state where a model file cannot reach it.")
    if issubclass(kind, Record):
        fields = {field.name for field in dataclasses.fields(kind)}
        if inspect.signature(kind).parameters.keys() - fields:
            raise GmdbookError(f"Make {kind.__name__} a frozen dataclass: its fields are saved.")


def full_name(kind: Any) -> str:
    """A class or function's name with its module, for messages."""
    return f"{getattr(kind, '__module__', None)}.{getattr(kind, '__qualname__', kind.__name__)}"


def tag_of(kind: Any) -> str | None:
    """The tag of exactly this class or function, if it has one. A subclass needs its own."""
    place = f"{getattr(kind, '__module__', '')}:{getattr(kind, '__qualname__', '')}"
    own = (tag for tag, path in TAGS.items() if f"gmdbook.{path}" == place)
    return next(own, None) or _tags_of_registered.get(kind)


def tagged(tag: str) -> Any:
    """The class or function that `tag` stands for."""
    if tag in TAGS:
        return pkgutil.resolve_name(f"gmdbook.{TAGS[tag]}")
    if tag in _registered:
        return _registered[tag]
    if tag.startswith(_USER):
        raise GmdbookError(
            f"it holds a {tag.removeprefix(_USER)!r}, which is not part of gmdbook. Define or "
            "import that, and pass it to gb.register before loading"
        )
    raise GmdbookError(
        f"it holds a {tag!r}, which this gmdbook does not have. "
        "If a newer one wrote it, upgrade gmdbook"
    )
