"""Write docs/api.md from the docstrings: python docs/build_api.py"""

import inspect
import re
from pathlib import Path

import sdmkit

STEPS = {
    "Read": "open_covariates read_occurrences read_surveys catalog simulate",
    "Prepare": "thin accessible_area collinearity sample_sites Sites extract",
    "Fit and predict": "DeepMaxent load_model Calibration SpeciesModel",
    "Binarize": "MaxExp SSE TopK FixedThreshold GlobalThreshold PrevalenceThreshold "
    "ConformalThreshold SpeciesThreshold score_presence compare_binarizers",
    "Validate": "evaluate by_abundance SpatialBlockCV cross_validate compare tune",
    "Explain and project": "response_curves importance mess richness range_sizes range_change "
    "change_areas cell_areas",
    "Write and show": "write open_result describe report plot",
    "R": "r",
}


def is_ours(item):
    return (getattr(item, "__module__", None) or "").startswith("sdmkit")


def signature(item):
    parameters = inspect.signature(item).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(bare))


def members(item):
    if inspect.ismodule(item):
        return [(name, getattr(item, name)) for name in item.__all__]
    found = inspect.getmembers(item, inspect.isroutine) if inspect.isclass(item) else []
    return [(n, m) for n, m in found if not n.startswith("_") and is_ours(m) and m.__doc__]


def entry(name, item, level):
    summary, _, details = inspect.getdoc(item).partition("\n\n")
    call = "" if inspect.ismodule(item) else f"{name}{signature(item)}\n\n"
    yield f"{'#' * level} `{name}`\n\n{summary}\n"
    if call or details:
        yield f"```text\n{(call + details).strip()}\n```\n"
    for member, value in members(item):
        yield from entry(f"{name}.{member}", value, min(level + 1, 5))


def page():
    names = " ".join(STEPS.values()).split()
    if unplaced := set(sdmkit.__all__) ^ set(names):
        raise ValueError(f"STEPS and the public names differ in {sorted(unplaced)}")
    parts = ["# API reference\n\nBuilt from the docstrings by `python docs/build_api.py`.\n"]
    for step, listed in STEPS.items():
        parts.append(f"## {step}\n")
        parts += [text for name in listed.split() for text in entry(name, getattr(sdmkit, name), 3)]
    return re.sub(r":(?:class|func|meth):(?=`)", "", "\n".join(parts))


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), "utf-8")
