"""Slow, literal versions of the equations, in float64. Nothing here imports gmdbook."""

import itertools
import math
from math import cos, exp, factorial, hypot, pi, sin, sqrt

import numpy as np
from scipy import ndimage, optimize
from scipy.special import logsumexp

# Tangent distance and kernel densities

TEMPLATES = {
    "template": np.array(
        [[0, -0.15, 0, 0.15, 0], [-0.08, -0.62, 0, 0.62, 0.08], [0, -0.15, 0, 0.15, 0]]
    )
    / 2.16,
    "sobel": np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]) / 8,
    "central": np.array([[-1, 0, 1]]) / 2,
}
SEVEN = ("horizontal", "vertical", "rotation", "scaling", "diagonal", "axis", "thickness")


def tangent_vectors(image, names=SEVEN, derivative="template", background=0.0):
    """(5.7)-(5.15); i is the column and j the row, both counted from the centre."""
    image = np.asarray(image, float)
    if image.ndim == 3:
        channels = zip(np.moveaxis(image, 2, 0), background + np.zeros(image.shape[2]), strict=True)
        return np.stack([tangent_vectors(one, names, derivative, b) for one, b in channels], axis=3)
    x1 = ndimage.correlate(image, TEMPLATES[derivative], mode="constant", cval=background)
    x2 = ndimage.correlate(image, TEMPLATES[derivative].T, mode="constant", cval=background)
    j, i = np.indices(image.shape) - (np.array(image.shape)[:, None, None] - 1) / 2
    vectors = {
        "horizontal": x1,
        "vertical": x2,
        "rotation": j * x1 - i * x2,
        "scaling": i * x1 + j * x2,
        "diagonal": j * x1 + i * x2,
        "axis": i * x1 - j * x2,
        "thickness": x1**2 + x2**2,
        "brightness": np.ones_like(image),
        "contrast": image - background,
    }
    return np.array([vectors[name] for name in names])


def subspace_distance(x, mu, vectors, variances=1.0):
    """The least weighted squared length of x - mu plus any combination of `vectors`."""
    weights = np.ravel(variances) ** -0.5
    difference = (np.ravel(x).astype(float) - np.ravel(mu)) * weights
    span = (np.reshape(vectors, (-1, len(difference))) * weights).T
    span = span / np.maximum(np.linalg.norm(span, axis=0), 1e-300)
    residual = difference - span @ np.linalg.lstsq(span, difference, rcond=1e-9)[0]
    return residual @ residual


def tangent_distance(x, mu, side="reference", variances=1.0, **options):
    """(5.3) and (5.4)."""
    owners = {"reference": [mu], "observation": [x], "both": [x, mu]}[side]
    vectors = np.concatenate([tangent_vectors(image, **options) for image in owners])
    return subspace_distance(x, mu, vectors, variances)


def euclidean_distance(x, mu, variances=1.0, threshold=np.inf):
    """(1.21) and (5.19)."""
    return (np.minimum((np.asarray(x, float) - mu) ** 2, threshold) / variances).sum()


def cosine_distance(x, mu):
    """(1.23) and (1.25)."""
    x, mu = np.ravel(x).astype(float), np.ravel(mu).astype(float)
    return 2 * (1 - x @ mu / np.sqrt(x @ x * (mu @ mu)))


def all_pairs(distance, X, references, **options):
    return np.array([[distance(x, mu, **options) for mu in references] for x in X])


def shifted(image, down, right, background=0.0):
    return ndimage.shift(
        np.asarray(image, float), (down, right), order=1, mode="grid-constant", cval=background
    )


def shift_manifold_distance(x, mu, r):
    """(5.1) for shifts: a grid, and then a local search."""

    def distance(shift):
        return euclidean_distance(x, shifted(mu, *shift))

    steps = np.linspace(-r, r, 20 * r + 1)
    start = min(((down, right) for down in steps for right in steps), key=distance)
    return optimize.minimize(distance, start, method="Nelder-Mead", bounds=[(-r, r)] * 2).fun


def within_class_variances(X, y):
    """(4.6): one row for each class."""
    flat = np.asarray(X, float).reshape(len(X), -1)
    return np.array([flat[y == label].var(axis=0) for label in np.unique(y)])


def kernel_log_posteriors(distance, X, y, observations, variances, priors):
    """(4.1) with (4.24); `variances` has a row for each class, with alpha in it."""
    scores = np.empty((len(observations), len(priors)))
    for k, label in enumerate(np.unique(y)):
        variance = variances[k].reshape(X.shape[1:])
        exponents = -0.5 * all_pairs(distance, observations, X[y == label], variances=variance)
        density = logsumexp(exponents, axis=1) - np.log(2 * np.pi * variance).sum() / 2
        scores[:, k] = np.log(priors[k]) + density - np.log((y == label).sum())
    return scores - logsumexp(scores, axis=1, keepdims=True)


# Mixtures, MMI and the probabilistic framework (chapters 4 and 7)


def log_gaussian(X, mean, covariance):
    """(4.5), for variances or a whole matrix."""
    covariance = np.diag(covariance) if np.ndim(covariance) == 1 else covariance
    offsets = np.asarray(X, float) - mean
    distances = np.einsum("nd,dn->n", offsets, np.linalg.solve(covariance, offsets.T))
    return -0.5 * (distances + np.linalg.slogdet(2 * np.pi * covariance)[1])


def weighted_log_gaussians(X, weights, means, covariances):
    """The logarithm of each term of (4.4): (samples, components)."""
    terms = zip(weights, means, covariances, strict=True)
    return np.stack([np.log(c) + log_gaussian(X, mu, sigma) for c, mu, sigma in terms], axis=1)


def em_step(X, weights, means, covariances, hard=False):
    """(4.8)–(4.12), or (4.14): each component's count, mean and whole covariance."""
    terms = weighted_log_gaussians(X, weights, means, covariances)
    odds = np.exp(terms - terms.max(axis=1, keepdims=True))
    odds = odds == 1 if hard else odds
    shares = odds / odds.sum(axis=1, keepdims=True)
    counts = shares.sum(axis=0)
    means = shares.T @ X / counts[:, None]
    return counts, means, np.array([np.cov(X.T, aweights=own, bias=True) for own in shares.T])


def mmi_step(X, y, labels, weights, means, variances, floor, h, per_density=False):
    """The criterion (4.15) under uniform priors, and the step (4.16)–(4.23) as printed.

    `per_density` drops the maximum over the densities from (4.21).
    """
    n_classes = labels.max() + 1
    terms = weighted_log_gaussians(X, weights, means, [variances] * len(means))
    g1, gx, gxx, criterion = np.zeros(len(means)), np.zeros(means.shape), 0, 0
    for x, truth, row in zip(X, y, terms, strict=True):
        best = [np.where(labels == k, row, -np.inf).argmax() for k in range(n_classes)]
        posteriors = np.exp(row[best] - np.logaddexp.reduce(row[best]))
        criterion += np.log(posteriors[truth])
        for k, i in enumerate(best):
            share = (k == truth) - posteriors[k]
            g1[i], gx[i], gxx = g1[i] + share, gx[i] + share * x, gxx + share * x * x
    beta = np.array([1 / (np.abs(g1[labels == k]).max() + 1) for k in labels])
    top = -gxx + floor * g1.sum() + ((2 * gx - g1[:, None] * means) * means).sum(axis=0)
    top += (beta[:, None] * (gx - g1[:, None] * means) ** 2).sum(axis=0)
    least = (top / (n_classes * (variances - floor))).max()
    if per_density:
        D = h * np.array([max(least, own) for own in (1 / beta - g1) / weights])
        mass = g1 + D * weights
        new_means = (gx + (D * weights)[:, None] * means) / mass[:, None]
        squares = gxx + (D * weights) @ (variances + means**2) - mass @ new_means**2
        shares = weights + g1 / D
        return (
            criterion,
            shares / np.bincount(labels, shares)[labels],
            new_means,
            squares / sum(mass),
        )
    D = h * max(least, ((1 / beta - g1) / weights).max())
    mass = g1 + D * weights
    new_means = (gx + D * weights[:, None] * means) / mass[:, None]
    new_variances = variances + weights @ means**2 / n_classes
    new_variances -= mass @ new_means**2 / (n_classes * D)
    return criterion, mass / (np.bincount(labels, g1)[labels] + D), new_means, new_variances


def scatter_matrices(X, y):
    """S_w and S_b of (1.14) and (1.15), over the number of samples."""
    within, between = 0, 0
    for k in np.unique(y):
        own = X[y == k]
        within = within + (own - own.mean(axis=0)).T @ (own - own.mean(axis=0))
        between = between + len(own) * np.outer(*[own.mean(axis=0) - X.mean(axis=0)] * 2)
    return within / len(X), between / len(X)


def widened_covariance(covariance, tangents, gamma):
    """(7.10), with `tangents` (L, D) first made orthonormal as (7.3) assumes."""
    root = np.linalg.cholesky(covariance)
    basis = root @ np.linalg.qr(np.linalg.solve(root, tangents.T))[0]
    return covariance + gamma**2 * basis @ basis.T


# The image distortion model (§5.2)


def distortion_steps(r):
    return sorted({*range(-math.floor(r), math.floor(r) + 1), -r, r})


def clamped_bilinear(image, row, col):
    row, col = min(max(row, 0), image.shape[0] - 1), min(max(col, 0), image.shape[1] - 1)
    top, left = math.floor(row), math.floor(col)
    bottom, right = math.ceil(row), math.ceil(col)
    upper = image[top, left] + (col - left) * (image[top, right] - image[top, left])
    lower = image[bottom, left] + (col - left) * (image[bottom, right] - image[bottom, left])
    return upper + (row - top) * (lower - upper)


def distortion_channels(image, gradients, normalize, background):
    """What is compared at each pixel: (height, width, channels, 1 value or 2 gradients)."""
    image = np.atleast_3d(np.asarray(image, float))
    if normalize:
        low, spread = image.min(), np.ptp(image)
        image = (image - low) / spread if spread else np.full_like(image, 0.5)
        background = np.clip((background - low) / spread, 0, 1) if spread else 0.5
    if not gradients:
        return image[..., None]
    sobel = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]) / 8
    framed = np.full(np.add(image.shape, (2, 2, 0)), background, float)
    framed[1:-1, 1:-1] = image
    slopes = np.zeros((*image.shape, 2))
    for i, j, c in np.ndindex(image.shape):
        patch = framed[i : i + 3, j : j + 3, c]
        slopes[i, j, c] = (patch * sobel).sum(), (patch * sobel.T).sum()
        if normalize:
            slopes[i, j, c] /= math.sqrt(math.hypot(*slopes[i, j, c]) + 0.01)
    return slopes


def clipped_window_distortion(x, mu, r, delta=0.0):
    """(5.18) for a whole r, with the window cut off at the border."""
    return sum(
        min(
            (x[i, j] - mu[k, m]) ** 2 + delta * ((i - k) ** 2 + (j - m) ** 2)
            for k, m in np.ndindex(mu.shape)
            if abs(i - k) <= r and abs(j - m) <= r
        )
        for i, j in np.ndindex(x.shape)
    )


def distortion_distance(
    x,
    mu,
    r=1.0,
    delta=0.0,
    threshold=None,
    context=0,
    gradients=False,
    direction="forward",
    normalize=False,
    costs=None,
    variances=1.0,
    background=0.0,
):
    """(5.17)-(5.19), with patches in place of pixels."""
    x, mu = (distortion_channels(image, gradients, normalize, background) for image in (x, mu))
    pixels = list(np.ndindex(x.shape[:2]))
    variances = np.broadcast_to(np.atleast_3d(variances), x.shape[:3])
    patch = {
        p: [q for q in pixels if max(abs(p[0] - q[0]), abs(p[1] - q[1])) <= context] for p in pixels
    }

    def search(seeker, sought):
        best = dict.fromkeys(pixels, math.inf)
        for (a, down), (b, right) in itertools.product(enumerate(distortion_steps(r)), repeat=2):
            price = delta * (down**2 + right**2) + (0 if costs is None else costs[a][b])
            share = {}
            for i, j in pixels:
                gap = ((seeker[i, j] - clamped_bilinear(sought, i + down, j + right)) ** 2).sum(1)
                cost = (np.minimum(gap, threshold or math.inf) + price) / variances[i, j]
                share[i, j] = cost.sum() / len(patch[i, j])
            for p in pixels:
                best[p] = min(best[p], sum(share[q] for q in patch[p]))
        return sum(best.values())

    forward = search(x, mu) if direction != "reverse" else 0
    return forward + (search(mu, x) if direction != "forward" else 0)


def tangent_registered(x, mu, tangents, variances=1.0):
    """μ + Tθ for the θ that brings it nearest to x; `tangents` is (L, height, width)."""
    weights = np.broadcast_to(variances, x.shape).ravel() ** -0.5
    basis = tangents.reshape(len(tangents), -1).T.astype(float)
    theta = np.linalg.lstsq(basis * weights[:, None], (x - mu).ravel() * weights, rcond=None)[0]
    return mu + (basis @ theta).reshape(mu.shape)


def sliding_distance(x, mu, background, column_cost, **settings):
    """§9.1.3: the best horizontal offset, the background for the rest, and a size penalty."""
    spare, found = x.shape[1] - mu.shape[1], []
    for offset in range(abs(spare) + 1):
        if spare >= 0:
            window = x[:, offset : offset + mu.shape[1]]
            rest = np.hstack([x[:, :offset], x[:, offset + mu.shape[1] :]])
        else:
            window, rest = np.full(mu.shape, background, float), x[:, :0]
            window[:, offset : offset + x.shape[1]] = x
        handicap = np.minimum((rest - background) ** 2, settings.get("threshold", math.inf)).sum()
        found.append(distortion_distance(window, mu, **settings) + handicap)
    return min(found) + column_cost * abs(spare)


# Features and fitted kernels


def gaussian_windows(length, cells, circular=False):
    """(cells, length): Gaussians half a cell wide, cut off at three deviations."""
    width = max(length / cells, 1)
    windows = np.zeros((cells, length))
    for cell, pixel in np.ndindex(cells, length):
        gap = abs(pixel - ((cell + 0.5) * length / cells - 0.5))
        gap = min(gap, length - gap) if circular else gap
        windows[cell, pixel] = exp(-2 * (gap / width) ** 2) * (gap < 1.499 * width)
    if circular and cells == 1:
        windows[:] = 1
    return windows / windows.sum(axis=1, keepdims=True)


def pooled_roots(maps, grid, circular=False):
    down = gaussian_windows(maps.shape[0], grid[0])
    across = gaussian_windows(maps.shape[1], grid[1], circular)
    return np.sqrt(np.einsum("ir,jc,rck->ijk", down, across, maps))


def pooled_orientations(image, grid, n_directions, root, plain, circular=False):
    framed = np.pad(image.astype(float), 1, "constant" if plain else "edge")
    if circular:
        framed[:, 0], framed[:, -1] = framed[:, -2], framed[:, 1]
    sobel = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
    maps = np.zeros((*image.shape, n_directions))
    for row, col, k in np.ndindex(maps.shape):
        patch = framed[row : row + 3, col : col + 3]
        across, down = (patch * sobel).sum(), (patch * sobel.T).sum()
        length, step = hypot(across, down), 2 * pi / n_directions
        share = max(0, cos(np.arctan2(down, across) - k * step) - cos(step))
        maps[row, col, k] = share * (length / sqrt(length + 0.15) if root else length)
    return pooled_roots(maps, grid, circular)


def pooled_patterns(maps, filters, grid):
    framed = np.pad(maps, ((1, 1), (1, 1), (0, 0)))
    responses = np.zeros((*maps.shape[:2], len(filters)))
    for row, col in np.ndindex(maps.shape[:2]):
        patch = framed[row : row + 3, col : col + 3].ravel()
        responses[row, col] = np.maximum(filters @ np.append(patch, np.linalg.norm(patch)), 0) ** 2
    features = pooled_roots(responses, grid).ravel()
    return features / np.linalg.norm(features)


def zernike_magnitude(image, n, m):
    height, width = image.shape
    unit, total = min(height, width) / 2, 0
    for row, col in np.ndindex(height, width):
        y, x = (row - (height - 1) / 2) / unit, (col - (width - 1) / 2) / unit
        if hypot(x, y) <= 1:
            radial = sum(
                (-1) ** s
                * factorial(n - s)
                / (factorial(s) * factorial((n + m) // 2 - s) * factorial((n - m) // 2 - s))
                * hypot(x, y) ** (n - 2 * s)
                for s in range((n - m) // 2 + 1)
            )
            angle = m * np.arctan2(y, x)
            total += image[row, col] * radial * complex(cos(angle), -sin(angle))
    return abs(total) * (n + 1) / pi / unit**2


def ridge_scores(queries, references, targets, sharpness, ridges):
    """Kernel ridge regression by its definition."""

    def kernel(left, right):
        return np.exp(-sharpness * ((left[:, None] - right[None]).astype(float) ** 2).sum(axis=2))

    system = kernel(references, references) + np.diag(ridges)
    return kernel(queries, references) @ np.linalg.solve(system, targets)


def ridged_hull_distance(query, references, ridge):
    """min |query − Σ aᵢ referenceᵢ|² + Σ ridgeᵢ aᵢ² over Σ aᵢ = 1, by Lagrange's method."""
    count = len(references)
    system = np.ones((count + 1, count + 1))
    system[:count, :count], system[count, count] = references @ references.T + np.diag(ridge), 0
    mix = np.linalg.solve(system, np.append(references @ query, 1))[:count]
    return ((query - mix @ references) ** 2).sum() + (ridge * mix**2).sum()


# Detection (chapter 8)


def window_handicap(scene, top, left, shape, margin=None):
    """(8.6): the squared grey values outside the window, and within `margin` if there is one."""
    total = 0.0
    for (i, j), value in np.ndenumerate(scene):
        beyond = max(top - i, i - top - shape[0] + 1, left - j, j - left - shape[1] + 1)
        if beyond > 0 and (margin is None or beyond <= margin):
            total += float(value) ** 2
    return total


def window_misfit(window, references, handicap):
    """Distance at the best contrast, plus handicap, over the energy at stake."""
    x = window.ravel().astype(float)
    least = min(
        ((x - max(0, x @ mu / (mu @ mu)) * mu) ** 2).sum()
        for mu in references.reshape(len(references), -1).astype(float)
    )
    return (least + handicap) / (x @ x + handicap)


def grey_entropy(window):
    """The entropy in bits of grey values rounded to 32nds."""
    counts = np.unique(np.floor(window * 32 + 0.5), return_counts=True)[1]
    return -sum(count / window.size * np.log2(count / window.size) for count in counts)


def box_means(image, box, shape):
    """The mean grey under each new pixel, which is at least one old pixel wide; zero outside."""
    out = np.zeros(shape)
    for new in np.ndindex(shape):
        shares = []
        for axis in (0, 1):
            pitch = box[2 + axis] / shape[axis]
            centre, half = box[axis] + (new[axis] + 0.5) * pitch, max(1, pitch) / 2
            shares.append(
                [
                    max(0, min(old + 1, centre + half) - max(old, centre - half)) / (2 * half)
                    for old in range(image.shape[axis])
                ]
            )
        out[new] = np.array(shares[0]) @ image @ np.array(shares[1])
    return out


def exhaustive_scene_search(
    scene, references, labels, most, overlap, variance, penalty, prior=None
):
    """(8.9) over every set of up to `most` placed references: cost, [(label, top, left)]."""
    height, width = references.shape[1:]
    places = itertools.product(
        range(scene.shape[1] - width + 1), range(scene.shape[0] - height + 1), range(len(labels))
    )
    places, best = list(places), (np.inf, [])
    for count in range(most + 1):
        for objects in itertools.combinations(places, count):
            if any(
                max(0, width - abs(a[0] - b[0])) * max(0, height - abs(a[1] - b[1]))
                > overlap * height * width + 1e-9
                for a, b in itertools.combinations(objects, 2)
            ):
                continue
            painted = np.zeros(scene.shape)
            for left, top, m in objects:
                region = painted[top : top + height, left : left + width]
                region[:] = np.maximum(region, references[m])
            cost = ((scene - painted) ** 2).sum() / (2 * variance) + penalty * count
            if prior is not None:
                cost -= np.log(prior(tuple(labels[m] for _, _, m in objects)))
            if cost < best[0]:
                best = cost, [(labels[m], top, left) for left, top, m in objects]
    return best


# The SVDD memory


def plane_distance(x, pattern, tangents):
    """(P8): the squared distance from x to the plane through `pattern` along `tangents` (L, D)."""
    difference = np.asarray(x, float) - pattern
    if len(tangents):
        basis = np.asarray(tangents, float).T
        difference = difference - basis @ np.linalg.lstsq(basis, difference, rcond=None)[0]
    return difference @ difference


def pulse_energy(distances, sigmas, weights):
    """(P5), from one image's distances to the patterns."""
    terms = zip(distances, sigmas, weights, strict=True)
    return sum(weight * (1 - np.exp(-d / (2 * sigma**2))) for d, sigma, weight in terms)


def sphere_energy(distances, between, beta, q):
    """(P6), from one image's `distances` to the support vectors and those `between` them."""
    count = len(beta)
    energy = 1 - 2 * sum(beta[i] * np.exp(-q * distances[i]) for i in range(count))
    for i in range(count):
        for j in range(count):
            energy += beta[i] * beta[j] * np.exp(-q * between[i][j])
    return energy


def sphere_violation(kernel, beta, limits):
    """How far the KKT conditions are from holding, as a share of the level of the sphere."""
    sums = np.asarray(kernel, float) @ beta
    return (sums[beta > 0].max() - sums[beta < limits].min()) / sums[beta > 0].max()


def patch_patterns(image, filters, size, stride, cell, n_features, threshold, contrast, faint):
    """The map of one centred and mixed image (height, width, channels) that whole cells tile."""
    margin = (size - stride) // 2
    framed = np.pad(image, [(margin, size)] * 2 + [(0, 0)], "edge")
    rows, cols = (side // stride for side in image.shape[:2])
    maps = np.zeros((rows // cell, cols // cell, n_features))
    for row, col in np.ndindex(rows, cols):
        responses = filters @ framed[row * stride :, col * stride :][:size, :size].ravel()
        level = np.sqrt(np.mean(responses**2))
        excess = np.maximum(responses - threshold * level, 0) * (level + faint) ** (contrast - 1)
        maps[row // cell, col // cell] += excess.reshape(-1, n_features).mean(axis=0) / cell**2
    return np.sqrt(maps)


def moment_root(cells, weights):
    """The upper triangle of the root of the second moments, its diagonal counted half."""
    variances, axes = np.linalg.eigh(cells.T * weights @ cells)
    root = axes * np.sqrt(variances) @ axes.T
    root[np.diag_indices_from(root)] *= 0.5**0.5
    return root[np.triu_indices_from(root)]


def oriented_energies(image, filters, pooling, grey_floor, floor):
    """The first 32 features of an image (height, width, channels) that cells of 4 pixels tile."""
    light, reach = image / image.mean(), len(filters) // 2
    grey = np.pad(np.log(light.mean(axis=2) + grey_floor), reach, "edge")
    rows, cols = image.shape[0] // 4, image.shape[1] // 4
    squares = np.zeros((rows, cols, 32))
    for y, x in np.ndindex(image.shape[:2]):
        responses = np.tensordot(grey[y : y + len(filters), x : x + len(filters)], filters, 2)
        squares[y // 4, x // 4] += np.r_[responses.clip(min=0), responses.clip(max=0)] ** 2 / 16
    framed = np.pad(squares, [(len(pooling) // 2,) * 2] * 2 + [(0, 0)], "edge")
    pooled = sum(
        pooling[i] * pooling[j] * framed[i : i + rows, j : j + cols]
        for i, j in np.ndindex(len(pooling), len(pooling))
    )
    return np.log(np.sqrt(pooled) + floor)


def residual_of_lanes(cell, references, present, neighbours):
    """The mean distance to the nearest reference of each of the nearest lanes, of 16."""
    distances = np.linalg.norm(references - cell[: references.shape[1]], axis=1)
    by_lane = [np.where(present, distances, np.inf)[lane::16].min() for lane in range(16)]
    return np.mean(sorted(by_lane)[:neighbours])


def box_winners(boxes, scores, overlap):
    """For each box (top, left, height, width), the better one that suppresses it, or itself."""
    taken = {}
    for n in sorted(range(len(boxes)), key=lambda n: -scores[n]):
        if taken.setdefault(n, n) != n:
            continue
        for m in range(len(boxes)):
            (t, left, h, w), (u, k, g, v) = boxes[n], boxes[m]
            down, across = min(t + h, u + g) - max(t, u), min(left + w, k + v) - max(left, k)
            shared = max(down, 0) * max(across, 0)
            if shared / (h * w + g * v - shared) > overlap:
                taken.setdefault(m, n)
    return [taken[n] for n in range(len(boxes))]


# Pieces of ink


def blurred_box(image, box, shape, blur):
    """Each new pixel's mean over `blur` new pixels, or one old one. Outside the image is zero."""
    weights = []
    for start, length, count, old in zip(box[:2], box[2:], shape, image.shape, strict=True):
        span = max(1, blur * length / count)
        centres = [start + (new + 0.5) * length / count for new in range(count)]
        covered = [
            [
                max(0, min(at + 1, centre + span / 2) - max(at, centre - span / 2))
                for at in range(old)
            ]
            for centre in centres
        ]
        weights.append(np.array(covered) / span)
    return weights[0] @ image @ weights[1].T


def cheapest_path(image, middle, sidestep):
    """The cost and the columns of the best of all paths down that pass `middle` at half height."""
    height, width = image.shape
    paths = []
    for steps in itertools.product((-1, 0, 1), repeat=height - 1):
        cols = np.cumsum([0, *steps])
        cols += middle - cols[height // 2]
        if cols.min() >= 0 and cols.max() < width:
            ink = sum(float(image[row, col]) for row, col in enumerate(cols))
            paths.append((ink + sidestep * np.abs(steps).sum(), cols.tolist()))
    return min(paths)
