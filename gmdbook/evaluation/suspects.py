"""Which given labels are likely to be wrong."""

import numpy as np
import xarray as xr

from gmdbook.evaluation.outcomes import check_result

#: A label of a lower posterior is called suspect. Most plain mistakes leave their label more.
_UNLIKELY = 0.1


def suspect_labels(result: xr.Dataset) -> xr.Dataset:
    """The images of a cross-validated `result`, the likeliest wrong label first.

    Returns
    -------
    Over sample, whose coordinate is the position in the images: ``true``, the given label;
    ``suggested``, the most probable other class; ``doubt``, the posterior of all other classes; and
    ``suspect``, whether the doubt is above 0.9. ``file`` and the result's other
    coordinates come along.

    Examples
    --------
    >>> from gmdbook.evaluation import outcome
    >>> result = outcome(["a", "b"], np.log([[0.9, 0.1], [0.8, 0.2]]), ["a", "b"])
    >>> first = suspect_labels(result).isel(sample=0)
    >>> first["sample"].item(), first.suggested.item(), first.doubt.round(2).item()
    (1, 'a', 0.8)
    """
    check_result(result, "posterior")
    posterior, classes = result.posterior.transpose("sample", "label").values, result.label.values
    is_given = result.true.values[:, None] == classes
    given, others = (posterior * is_given).sum(axis=1), np.where(is_given, -1, posterior)
    rival = others.max(axis=1)
    variables = {
        "true": result.true.values,
        "suggested": classes[others.argmax(axis=1)],
        "doubt": 1 - given,
        "suspect": given < _UNLIKELY,
    }
    coords = {**result.true.coords, "sample": result["sample"].values}
    table = xr.Dataset({name: ("sample", each) for name, each in variables.items()}, coords)
    return table.isel(sample=np.lexsort((-rival, given)))
