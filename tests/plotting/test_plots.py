"""Plots of a structure, as figures and as files."""

import io
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import pyplot, rc_context, rcParams
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from msaf_scluster import InputError, Level
from msaf_scluster.colors import assign_section_colors
from msaf_scluster.plotting.figures import write_figure

MARKUP_TEXT = "[bold]$x_$ <b>&\x1b[2J曲.mp3"


def render_svg_texts(structure, **options):
    file = io.BytesIO()
    structure.save(file, "svg", **options)
    return [element.text for element in ElementTree.fromstring(file.getvalue()).findall(".//{*}text")]


def assert_sections_drawn(axes, structure):
    bars = axes.collections[structure.best_index]
    colors = assign_section_colors(structure)[structure.best_index]
    assert [to_hex(color) for color in bars.get_facecolor()] == [colors[label] for label in structure.best.labels]
    extents = [bar.get_extents().intervalx for bar in bars.get_paths()]
    np.testing.assert_allclose(extents, structure.best.intervals, atol=0.2)


def test_plot_draws_each_section_at_its_time_in_its_color(paper_structure):
    figure = paper_structure.plot()
    pyplot.close(figure)
    assert_sections_drawn(figure.axes[0], paper_structure)


def test_plot_on_given_axes_leaves_the_figure_unchanged(demo_structure):
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes, other_axes = figure.subfigures(2)[0].subplots(2)
    pyplot_figures = pyplot.get_fignums()
    assert demo_structure.plot(ax=axes) is figure
    assert_sections_drawn(axes, demo_structure)
    assert axes.get_xlim() == (0, 96)
    assert figure.get_size_inches().tolist() == [7, 4]
    assert (len(figure.axes), other_axes.has_data(), pyplot.get_fignums()) == (2, False, pyplot_figures)
    with pytest.raises(InputError, match="ax must be None"):
        demo_structure.plot(ax=axes, explain=True)


@pytest.mark.slow
def test_png_pdf_and_notebook_images_are_written(paper_structure, tmp_path):
    paper_structure.save(tmp_path / "song.PNG")
    paper_structure.save(tmp_path / "song.pdf")
    assert paper_structure._repr_png_() == (tmp_path / "song.PNG").read_bytes()
    assert pyplot.imread(tmp_path / "song.PNG").shape[1] == 1800
    assert (tmp_path / "song.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.slow
def test_explanation_has_the_panels_of_the_paper(paper_structure):
    affinity = f"Combined affinity, μ = {paper_structure.graph.mu:.2f}"
    expected = {"Repetition graph", affinity, "Eigenvectors of the Laplacian", "m = 1", "m = 5"}
    assert expected <= set(render_svg_texts(paper_structure, explain=True))


@pytest.mark.filterwarnings("error")
def test_title_and_labels_are_not_interpreted(demo_structure):
    structure = demo_structure.with_sections(Level.from_names([0, 96], [f"{MARKUP_TEXT} x"]))
    expected = MARKUP_TEXT.replace("\x1b", "\ufffd")
    assert {expected, f"{expected} x"} <= set(render_svg_texts(replace(structure, audio=Path(MARKUP_TEXT))))


@pytest.mark.slow
def test_long_recording_is_wrapped_to_show_every_type(paper_structure):
    levels = Level(np.array([0, 7200.0]), np.array([0])), Level(np.linspace(0, 7200, 301), np.arange(300) // 3)
    structure = replace(paper_structure, levels=levels, best_index=1, edges=paper_structure.edges * 90)
    assert set(structure.best.names) <= set(render_svg_texts(structure))


def test_plot_shows_tempo_functions_bars_level_names_and_uncertainty(demo_structure):
    texts = render_svg_texts(demo_structure)
    assert {"parts", "sections", "phrases", "B2", "bridge?", "doubtful boundary"} <= set(texts)
    assert (texts.count("chorus"), texts.count("8 bars")) == (3, 6)
    assert any("120 bpm" in text for text in texts)
    figure = demo_structure.plot()
    pyplot.close(figure)
    assert [line[0, 0] for line in figure.axes[0].collections[-1].get_segments()] == [64]


@pytest.mark.slow
def test_saving_from_threads_restores_settings_and_warning_filters(demo_structure, tmp_path):
    demo_structure.save(tmp_path / "first.pdf")  # The modules that this imports may add filters.
    expected = dict.copy(rcParams), list(warnings.filters)
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(demo_structure.save, [tmp_path / name for name in ("a.svg", "b.pdf", "c.svg", "d.pdf")]))
    assert (dict.copy(rcParams), warnings.filters) == expected
    assert all("<text" in (tmp_path / name).read_text("utf-8") for name in ("a.svg", "c.svg"))


def test_settings_changed_during_a_save_are_kept():
    def update_settings(figure):
        rcParams["lines.linewidth"] = 7
        warnings.filterwarnings("error", "application filter")

    with rc_context(), warnings.catch_warnings():
        write_figure(update_settings, io.BytesIO(), "svg")
        assert (rcParams["lines.linewidth"], warnings.filters[0][1].pattern) == (7, "application filter")


def test_array_of_axes_is_rejected(demo_structure):
    with pytest.raises(InputError, match="ax must be one Matplotlib Axes, not ndarray"):
        demo_structure.plot(ax=Figure().subplots(2))
