/** @file The waveform, in the colors of the current level, and the time axis. A click seeks. */

import { seekTo } from "#audio/player";
import { getElement, isRepeatedClick } from "#dom";
import { SNAP_GRIDS } from "#editor/snapping";
import { decodeBase64, findSection, song } from "#song";
import { isInViewport, state, timeToX, updateState, watchState, xToTime } from "#state";
import { formatTime } from "#text-formatting";
import { buildFont, resetCanvas } from "#timeline/canvas";

// Lengths are in pixels.
const AXIS_HEIGHT = 22;
const COLUMN_WIDTH = 3;
const MIN_GRID_SPACING = 6;
const MIN_TICK_SPACING = 64;
const TICK_STEPS_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400];
const loudness = decodeBase64(song.waveform.loudness);

/** Compute the RMS loudness, from 0 to 255, of the column that starts at pixel `x`. */
function computeColumnLoudness(x) {
  const startIndex = Math.floor(xToTime(x) * song.waveform.rate);
  const stopIndex = Math.max(startIndex + 1, xToTime(x + COLUMN_WIDTH) * song.waveform.rate);
  const values = loudness.subarray(startIndex, stopIndex);
  return Math.sqrt(values.reduce((sum, value) => sum + value * value, 0) / (values.length || 1));
}

function drawAxis(context, width, top) {
  const { start, span } = state.viewport;
  const step = TICK_STEPS_SECONDS.find((seconds) => (seconds / span) * width >= MIN_TICK_SPACING) ?? song.duration;
  context.font = buildFont(11, 400);
  for (let time = Math.ceil(start / step) * step; timeToX(time) < width; time += step) {
    const x = Math.round(timeToX(time));
    const text = formatTime(time);
    if (x + 5 + context.measureText(text).width > width) break;
    context.fillStyle = state.palette.line;
    context.fillRect(x, top + 5, 1, AXIS_HEIGHT - 8);
    context.fillStyle = state.palette.muted;
    context.fillText(text, x + 5, top + AXIS_HEIGHT / 2 + 1);
  }
}

/** Draw the bars or beats that boundaries snap to, unless they are too dense. */
function drawSnapGrid(context, width, height) {
  const times = SNAP_GRIDS[state.snap].filter((start) => isInViewport({ start }));
  if (times.length * MIN_GRID_SPACING > width) return;
  context.fillStyle = state.palette.line;
  for (const time of times) context.fillRect(Math.round(timeToX(time)), 2, 1, height);
}

function drawWaveform() {
  const { context, width, height } = resetCanvas(getElement("waveform"));
  const plotHeight = height - AXIS_HEIGHT;
  drawAxis(context, width, plotHeight);
  if (state.isEditing) drawSnapGrid(context, width, plotHeight);
  const columnCount = Math.ceil(width / COLUMN_WIDTH);
  const values = Array.from({ length: columnCount }, (_, index) => computeColumnLoudness(index * COLUMN_WIDTH));
  const maxValue = Math.max(...values, 128);
  for (const [index, value] of values.entries()) {
    const columnHeight = Math.max((value / maxValue) * (plotHeight - 4), 1);
    context.fillStyle = findSection(state.level, xToTime((index + 0.5) * COLUMN_WIDTH)).type.color;
    context.fillRect(index * COLUMN_WIDTH, 2 + (plotHeight - columnHeight) / 2, COLUMN_WIDTH - 1, columnHeight);
  }
}

for (const id of ["arcs", "waveform"]) {
  getElement(id).addEventListener("click", (event) => {
    if (isRepeatedClick(event)) return;
    updateState({ selectedType: null });
    seekTo(xToTime(event.offsetX));
  });
}
watchState(["level", "viewport", "palette", "isEditing", "snap"], drawWaveform);
