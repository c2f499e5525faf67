/** @file Drawing helpers that the canvases share. Coordinates are in CSS pixels. */

import { song } from "#song";
import { state } from "#state";

const { edges } = song;
const maxLinkSeconds = song.passages.reduce(
  (maximum, [first, second, beatCount]) => Math.max(maximum, edges[second + beatCount] - edges[first]),
  1,
);

/**
 * Clear a canvas and resize its bitmap to its CSS box.
 * @param {HTMLCanvasElement} canvas
 * @returns {{context: CanvasRenderingContext2D, width: number, height: number}}
 */
export function resetCanvas(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.textBaseline = "middle";
  return { context, width, height };
}

/**
 * Build a CSS font value in the page's typeface.
 * @param {number} size
 * @param {number} weight
 * @returns {string}
 */
export const buildFont = (size, weight) => `${weight} ${size}px ${state.palette.font}`;

/**
 * Add a half ellipse to the current path. Its height approaches the top of the canvas as its width grows.
 * @param {CanvasRenderingContext2D} context
 * @param {number} startX
 * @param {number} endX
 * @param {number} baselineY - The y coordinate of both ends.
 */
export function addArc(context, startX, endX, baselineY) {
  const radius = Math.abs(endX - startX) / 2;
  const maxWidth = state.viewport.width * Math.min(maxLinkSeconds / state.viewport.span, 1);
  const height = (baselineY - 2) * Math.tanh((3.6 * radius) / maxWidth);
  const startAngle = startX < endX ? Math.PI : 0;
  context.ellipse((startX + endX) / 2, baselineY, radius, height, 0, startAngle, Math.PI - startAngle, startX > endX);
}
