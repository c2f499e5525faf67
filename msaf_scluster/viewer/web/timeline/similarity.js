/** @file The low-rank similarity matrix Y Y^T of the viewport. Y holds the level's eigenvectors, with unit rows. */

import { seekTo } from "#audio/player";
import { getElement } from "#dom";
import { clamp, decodeBase64, findBeatIndex, findIntervalIndex, song } from "#song";
import { isInViewport, state, watchState } from "#state";
import { formatCount } from "#text-formatting";
import { resetCanvas } from "#timeline/canvas";

const MAX_MATRIX_SIZE = 480; // Beats are sampled, so the cost does not depend on their number.
const MARGIN = 9; // Pixels at the top and the left, which show the sections.
const embedding = new Float32Array(decodeBase64(song.embedding.values).buffer);
const canvas = getElement("similarity");

/** Convert a time to pixels from the canvas's left or top edge. */
const timeToOffset = (time) =>
  MARGIN + ((time - state.viewport.start) / state.viewport.span) * (canvas.clientWidth - MARGIN);

/**
 * Compute the cosine similarity of each pair of beats. It is 0 between different pieces of a long recording.
 * @param {number[]} beats - n increasing beat indices.
 * @param {number[]} ranks - Number of eigenvectors to use in each piece.
 * @returns {Float32Array} The (n, n) matrix in row-major order.
 */
export function computeSimilarity(beats, ranks) {
  const pieces = beats.map((beat) => findIntervalIndex(song.pieceBounds, beat));
  const vectors = beats.map((beat, index) => {
    const vector = embedding.subarray(beat * song.embedding.columnCount).subarray(0, ranks[pieces[index]]);
    const norm = Math.hypot(...vector) || 1;
    return vector.map((value) => value / norm);
  });
  const size = beats.length;
  const matrix = new Float32Array(size * size);
  for (let row = 0; row < size; row++) {
    for (let column = row; column < size && pieces[column] === pieces[row]; column++) {
      let product = 0;
      for (let index = 0; index < vectors[row].length; index++) product += vectors[row][index] * vectors[column][index];
      matrix[row * size + column] = product;
      matrix[column * size + row] = product;
    }
  }
  return matrix;
}

/** Render the matrix of the viewport on a square canvas of `size` pixels. */
function renderMatrix(size) {
  const { start, span } = state.viewport;
  const beats = Array.from({ length: size }, (_, index) => findBeatIndex(start + ((index + 0.5) / size) * span));
  const matrix = computeSimilarity(beats, state.level.ranks);
  const image = new ImageData(size, size);
  const [red, green, blue] = state.palette.accent.match(/[\d.]+/g).map(Number);
  for (let index = 0; index < matrix.length; index++) {
    image.data[4 * index] = red;
    image.data[4 * index + 1] = green;
    image.data[4 * index + 2] = blue;
    image.data[4 * index + 3] = 14 + 230 * Math.max(matrix[index], 0) ** 2;
  }
  const bitmap = new OffscreenCanvas(size, size);
  bitmap.getContext("2d").putImageData(image, 0, 0);
  return bitmap;
}

function drawSimilarity() {
  const { context, width } = resetCanvas(canvas);
  const { sections, ranks } = state.level;
  const side = width - MARGIN;
  const matrixSize = clamp(Math.round(side * devicePixelRatio), 1, MAX_MATRIX_SIZE);
  context.drawImage(renderMatrix(matrixSize), MARGIN, MARGIN, side, side);
  for (const { start, end, type } of sections.filter(isInViewport)) {
    const offset = Math.max(timeToOffset(start), MARGIN);
    const fullLength = timeToOffset(end) - offset;
    const length = Math.max(fullLength - 1, fullLength / 2);
    context.fillStyle = type.color;
    context.fillRect(offset, 0, length, MARGIN - 3);
    context.fillRect(0, offset, MARGIN - 3, length);
  }
  const source = ranks.length > 1 ? "each piece's eigenvectors" : formatCount(ranks[0], "eigenvector");
  getElement("rank").textContent = `from ${source}`;
}

function drawCrosshair() {
  const { context, width } = resetCanvas(getElement("crosshair"));
  if (!isInViewport({ start: state.time })) return;
  context.fillStyle = state.palette.text;
  context.globalAlpha = 0.6;
  context.fillRect(timeToOffset(state.time), 0, 1, width);
  context.fillRect(0, timeToOffset(state.time), width, 1);
}

canvas.addEventListener("click", ({ offsetX }) => {
  const fraction = Math.max(offsetX - MARGIN, 0) / (canvas.clientWidth - MARGIN);
  seekTo(state.viewport.start + fraction * state.viewport.span);
});
watchState(["level", "viewport", "palette"], drawSimilarity);
watchState(["time", "viewport", "palette"], drawCrosshair);
