"""Line counts by (file, line), as exported by llvm-cov and as predicted by covlint."""

from covlint.analysis.lines import get_key_files, get_key_lines
from covlint.config.settings import Settings
from tests.support.loading import load_build
from tests.support.reports import export_lcov, parse_line_counts


def export_line_counts(profile, *objects, **tool):
    return parse_line_counts(export_lcov(objects, profile, **tool), relative=False)


def predict_line_counts(*paths, release=22):
    build = load_build(map(str, paths), Settings(llvm=release).build_options, jobs=0).build
    keys, counts = build.counts.prediction.compute_predicted_lines()
    files = [build.record_table.paths[file] for file in get_key_files(keys).tolist()]
    return dict(
        zip(zip(files, get_key_lines(keys).tolist(), strict=True), counts.tolist(), strict=True)
    )


def list_differences(exported, predicted):
    """Return the first 8 differences, because pytest takes minutes to print all of them."""
    positions = sorted({position for position, _ in exported.items() ^ predicted.items()})
    return [
        (position, exported.get(position), predicted.get(position)) for position in positions[:8]
    ]
