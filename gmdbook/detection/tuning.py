"""The tuned values of `Background`, `Detector` and `JointSearch`.

They are part of a model, and are saved with it. So a better default leaves saved models as they
were. They were chosen on pages of training digits, of type and of distorted Omniglot characters.
"""

import dataclasses

from gmdbook.inputs.background import PLAIN_BORDER
from gmdbook.values import Value

Pair = tuple[float, float]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class BackgroundTuning(Value):
    """How ink is told from paper, noise and ruled lines."""

    #: The smallest square in pixels. It finds bare paper even between lines of small writing.
    smallest_square: int = 20
    #: A square that takes off all sharp ink is made this much larger, to clear its faint fringes.
    square_margin: float = 1.5
    #: An edge is sharp if ink rises by this share of its peak within `edge` pixels. That holds for
    #: a digit enlarged fifteen times, and not for the soft rim of a shadow.
    sharp: float = 1 / 6
    edge: int = 4
    #: Statistics are taken from about this many pixels, and the ink's sign from this many edges.
    sample: int = 60_000
    edges: int = 200
    #: A stroke starts and ends at these many standard deviations of the noise. Gaussian noise
    #: reaches the first in one pixel of 50 million, which is the largest scene.
    certain: float = 5.5
    possible: float = 2.0
    #: The blocks of a blank JPEG and the dithering of a GIF stay below this share of white.
    artefact: float = 0.035
    #: Ink is strengthened, where the light is poor, by no more than this factor.
    most_gain: float = 2.5
    #: Noise above this share of the ink would add to its peaks, and is smoothed over this width.
    peak_noise: Pair = 0.01, 0.6
    #: Thin strokes peak higher in a scene that has this many times the references' detail.
    finer: float = 1.25
    #: Light changes a scene's peak, or without a plain background its range, by factors between
    #: these. Another coding changes them by more.
    same_peak: Pair = 0.7, 1.7
    same_range: Pair = 0.2, 1.8
    #: A ruling has at least this share of the strongest ink.
    faintest_ruling: float = 0.03
    #: It is straight to within a pixel over this many, though the whole of it may bend.
    straight: int = 41
    #: It is at least this many times as long as it is thick. A slender 1 reaches about 20.
    slender: float = 30
    #: It is longer than an object's ink, which seldom spans more than this share of its frame,
    #: and than `shortest_ruling`; or else it crosses the share `across` of the scene.
    longest_stroke: float = 0.7
    shortest_ruling: int = 100
    across: float = 0.85
    #: Its slope is sought by `probes` lines of `probe` pixels, which drop by up to `most_drop`: 9°.
    probes: int = 5000
    probe: int = 64
    most_drop: int = 10
    #: It has bare paper on both sides at one of these distances. The next line may lie at one.
    beside: tuple[int, ...] = 7, 12
    #: The least and the greatest share by which its strength wavers.
    wavering: Pair = 0.1, 0.5


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TemplateTuning(Value):
    """What is read off a classifier's references."""

    #: More references place an object no better, and a first look needs far fewer.
    most: int = 10_000
    quick: int = 512
    #: So many of them show what they are like, and so many are left out in turn.
    sample: int = 256
    left_out: int = 1000
    #: On a plain background, this share of the energy lies on one side of it. See `is_plain` too.
    one_sided: float = 0.9
    plain_border: float = PLAIN_BORDER
    #: These quantiles of their peaks stand for faint and for strong references.
    peaks: Pair = 0.02, 0.98
    #: Contrast may tell classes apart if weak peaks and energies have these shares of strong ones.
    varied: Pair = 0.5, 0.8
    #: Ink above this share of the peak is an object's body. A bolder pen, or two strokes side by
    #: side, make it thicker by this factor.
    body: Pair = 0.2, 1.5
    #: Ink between these shares of the peak is shading. Writing has less than `most_shading` of it.
    shading: Pair = 0.15, 0.4
    most_shading: float = 0.02
    #: The tolerated misfit is this quantile of those left out, plus an allowance for what a scene
    #: adds: resampling, noise, and writers never seen. It is kept within `tolerances`.
    quantile: float = 0.95
    allowance: float = 0.15
    tolerances: Pair = 0.2, 0.5
    #: Resampling into a scene and out again blurs by this many pixels.
    blur: float = 0.7
    #: A scene may show the faintest reference at this share of its energy: 3/4 of its contrast.
    least_energy: float = 0.6
    #: The entropy's histogram has this many bins per unit of ink. Its range is 10% wider (§8.2).
    entropy_bins: int = 32
    entropy_margins: Pair = 0.9, 1.1


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class WindowTuning(Value):
    """The search by a sliding window."""

    #: The default sizes, in heights of the training images. Each further scale costs time.
    sizes: Pair = 0.5, 4
    #: Refinement and the references' own spread bridge this ratio between two scales.
    scale_step: float = 1.08
    #: The range of the window's longer side. Finding an object takes less detail than naming it.
    sides: tuple[int, int] = 16, 32
    #: The side of a tile in pixels of the finest level, whose windows then take tens of megabytes.
    tile: int = 640
    #: From this side on, every fourth window is tried at first; below it, every second.
    coarse_from: int = 24
    #: The reach of the local handicap: the thesis's 3 pixels for a window of 16.
    margin: float = 3 / 16
    #: A handicap above this share of the window's own energy means that it shows only a part.
    most_handicap: float = 0.5
    #: A window with this misfit is no evidence of an object. If it were much higher, one large
    #: window that half explains two neighbours would beat each of their own.
    most_misfit: float = 0.62
    #: Two boxes show the same object if this share of either one's energy lies in both.
    shared: float = 0.3
    #: Refinement first bridges the windows that were skipped, and then halves the step.
    steps: tuple[float, ...] = 1.0, 0.5, 0.25
    #: One step of growth, as a logarithm: the default distance between two scales.
    growth: float = 0.08
    #: It looks this share of a box around it. Ink above `stroke` joins its neighbours there.
    reach: float = 0.5
    stroke: float = 0.3
    #: A neighbour's stroke has less than this share in the box, and is less than this of its ink.
    foreign: Pair = 0.3, 0.25


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class StrokeTuning(Value):
    """The search by strokes."""

    #: The default sizes. The thesis's digits have 16 pixels, and 400 frame ink that is 200 high.
    sizes: Pair = 16, 400
    #: Sizes and proportions may pass those asked for, and those of the references, by this factor.
    slack: float = 1.25

    #: A stroke ends at this share of the strongest ink near it. What shows through stays below.
    stroke: float = 0.35
    #: That ink is sought in the squares of this side next to a pixel, which span a blurred edge.
    near: int = 8
    #: Ink below this share of the usual peak is no stroke, even where there is nothing stronger.
    faintest: float = 0.11
    #: Smoothing over this width leaves this share of the peak of a stroke of about one pixel.
    smoothing: Pair = 0.7, 0.7
    #: Ink that is weaker than this share of the page's writing shows through from the back.
    #: The writing's strength and pen are this quantile among the strokes that match well.
    show_through: float = 0.45
    writing: float = 0.9
    #: All of a page shows through if its misfits fall to this share when it is mirrored.
    mirrored: float = 0.8
    #: The side of a speck in pixels, and a number of specks that no short word has.
    speck: int = 3
    many_specks: int = 8
    #: As a stroke, a disc is half as wide as it is long, a half disc 0.3, and bold type 0.22.
    least_blot: float = 0.26
    #: The dot of an i is a blot too, but one of no more than this many widths of the page's pen.
    largest_dot: float = 2.5
    #: Sampling widens a stroke by about this many of the scene's pixels.
    pixel_blur: float = 0.7
    #: The boldest writing covers less than this share of its box.
    solid: float = 0.75

    #: Ratios of width to height: the least of two characters, and the most whose pen is measured.
    widths: Pair = 0.5, 3
    #: Cuts lie this share of a stroke's height apart, about the width of a narrow character.
    cut_spacing: float = 0.14
    #: A cut pays this much ink for a step sideways, so it stays upright unless it avoids a stroke.
    sidestep: float = 0.15
    #: No one object has more slices: it would be seven times as wide as its strokes are high.
    most_slices: int = 48
    #: The most pieces in a group: a wide character in slices, or one of many strokes.
    most_pieces: int = 16
    #: A group's box is fixed by its leftmost piece and three more. Further steps cross wide gaps.
    steps: int = 10
    #: A dot, an accent or a loose bar that goes with a slice is at most this share of its height.
    accent: float = 0.7
    #: A stroke may break at this many places more than any reference, by this share of its size.
    breaks: int = 2
    break_width: float = 0.2
    #: Any object may come in two strokes of about equal ink, as many people write a 4.
    two_strokes: float = 0.55

    #: Groups are drawn in a square of this `side`, `filled` but for a margin that holds the outer
    #: edges. Their gradients are pooled in these many `cells` per side, and `directions`.
    side: int = 24
    filled: int = 20
    cells: int = 6
    directions: int = 8
    #: More references part the ink no better. The classifier names it by all of its own.
    most_shapes: int = 3000
    #: The quantiles that stand for their thin, usual and thickest pen, their most strokes and their
    #: loosest. The very last are flawed images.
    pens: tuple[float, float, float] = 0.05, 0.5, 0.998
    most_strokes: float = 0.998
    loosest: float = 0.995
    #: How many references are kept for each group: enough for "o", "O" and "0" to compete by size.
    matches: int = 5
    #: So many references are left out in turn. From the first of these quantiles of their misfits,
    #: a stroke may be two objects. The second, plus an allowance for another hand, pen and size, is
    #: tolerated. With one image per class they measure the gap between classes, so both are capped.
    left_out: int = 600
    quantiles: Pair = 0.85, 0.98
    allowance: float = 0.12
    caps: Pair = 0.12, 0.45

    #: Ink in no object costs this many tolerances. Above one, a poor object is dropped, not cut up.
    unexplained: float = 1.3
    #: The misfit added for each cut, and for cutting through ink as long as the object. Parts of
    #: characters resemble a 1 or a 7 better than whole characters resemble anything.
    per_cut: float = 0.045
    per_cut_ink: float = 0.1
    #: The misfit added for ink in more separate strokes than the reference has.
    per_loose_ink: float = 0.15
    #: The misfit added per squared log ratio to the neighbours' height, and its cap in tolerances.
    per_odd_size: float = 0.5
    most_for_size: float = 0.8
    #: Three neighbours at each side outvote a mistake, and follow writing that grows or shrinks.
    #: They lie within `line` of their heights, down and across.
    neighbours: int = 7
    line: Pair = 0.5, 3
    #: References whose misfits lie this close to the best share in placing the frame.
    tie: float = 0.02


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class DetectorTuning(Value):
    """All that a `Detector` is tuned by."""

    templates: TemplateTuning = TemplateTuning()
    windows: WindowTuning = WindowTuning()
    strokes: StrokeTuning = StrokeTuning()


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class JointTuning(Value):
    """All that a `JointSearch` is tuned by."""

    templates: TemplateTuning = TemplateTuning()
    #: σ² as a share of a reference's energy: a hundredth of it weighs as much as a prior of 1/e.
    variance: float = 0.005
    #: An object must explain this share of a faint reference's energy, which stray pixels do not.
    penalty: float = 0.25
    #: How many of the best hypotheses of each length are refined, and by what share of its box an
    #: object may then move.
    refined: int = 3
    reach: float = 0.2
    #: How many label sequences, best first, are put to the prior.
    sequences: int = 2000
