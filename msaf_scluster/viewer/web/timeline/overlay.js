/** @file The layer above the timeline: the playhead, the loop, and the jukebox's range and jumps. */

import { getPosition } from "#audio/player";
import { findNextCircuit, jumpsByBeat } from "#audio/random-walk";
import { getElement } from "#dom";
import { findBeatIndex, song } from "#song";
import { state, timeToX, watchState } from "#state";
import { addArc, resetCanvas } from "#timeline/canvas";

const JUMP_HIGHLIGHT_MILLISECONDS = 5000;
const JUMP_PREVIEW_SECONDS = 4; // One bar at a slow tempo.
let lastJumpTimestamp = 0;
let animationFrame;

/** Outline the interval that playback stays in, between two y coordinates. */
function drawRange(context, { start, end }, top, bottom) {
  context.strokeStyle = state.palette.accent;
  context.lineWidth = 2;
  context.globalAlpha = 1;
  context.beginPath();
  context.roundRect(timeToX(start), top + 1, timeToX(end) - timeToX(start), bottom - top - 2, 5);
  context.stroke();
}

/** Draw an arc with an arrowhead between two times. */
function drawJump(context, { from, to }, lineWidth, opacity) {
  const baselineY = getElement("arcs").clientHeight;
  context.strokeStyle = state.palette.text;
  context.fillStyle = state.palette.text;
  context.lineWidth = lineWidth;
  context.globalAlpha = opacity;
  context.beginPath();
  addArc(context, timeToX(from), timeToX(to), baselineY);
  context.stroke();
  const size = 2.5 * lineWidth;
  context.fill(new Path2D(`M${timeToX(to)} ${baselineY + size}l${-size} ${-1.6 * size}h${2 * size}z`));
}

/** Draw the jumps of the first beat that has any within `JUMP_PREVIEW_SECONDS` after `time`. */
function drawUpcomingJumps(context, time) {
  for (let beat = findBeatIndex(time) + 1; song.edges[beat] < time + JUMP_PREVIEW_SECONDS; beat++) {
    for (const { target } of jumpsByBeat[beat]) {
      drawJump(context, { from: song.edges[beat], to: song.edges[target] }, 1, 0.3);
    }
    if (jumpsByBeat[beat].length > 0) return;
  }
}

function drawOverlay() {
  const { context, height } = resetCanvas(getElement("overlay"));
  const time = getPosition();
  const top = getElement("arcs").clientHeight;
  if (state.loop) drawRange(context, state.loop, top, height);
  if (state.walk) {
    const { first, last } = findNextCircuit(time) ?? song.jukebox.circuits[0];
    drawRange(context, { start: song.edges[first], end: song.edges[last] }, top, height);
    drawUpcomingJumps(context, time);
    const highlight = Math.max(1 - (performance.now() - lastJumpTimestamp) / JUMP_HIGHLIGHT_MILLISECONDS, 0);
    if (state.jump) drawJump(context, state.jump, 2, 0.4 + 0.6 * highlight);
  }
  const x = timeToX(time);
  context.fillStyle = state.palette.text;
  context.globalAlpha = 1;
  context.fillRect(x - 0.75, top, 1.5, height);
  context.beginPath();
  context.arc(x, top, 4, 0, 2 * Math.PI);
  context.fill();
  if (state.isPlaying) requestRedraw();
}

function requestRedraw() {
  cancelAnimationFrame(animationFrame);
  animationFrame = requestAnimationFrame(drawOverlay);
}

watchState(["jump"], () => {
  lastJumpTimestamp = performance.now();
});
watchState(["time", "isPlaying", "loop", "walk", "jump", "reference", "viewport", "level", "palette"], requestRedraw);
