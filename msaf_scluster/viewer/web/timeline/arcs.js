/** @file The repetition graph, drawn as filled arcs from each passage to its repeat. */

import { getElement } from "#dom";
import { containsTime, findSection, song } from "#song";
import { isInViewport, state, timeToX, watchState } from "#state";
import { addArc, resetCanvas } from "#timeline/canvas";

const MAX_ARC_COUNT = 150; // More would hide each other. Those with the greatest total weight are drawn.
const { edges } = song;
let arcs;

/** Split the passages at the current level's boundaries, so that each arc has the color of one section. */
function buildArcs() {
  arcs = [];
  for (const [first, second, beatCount, weight] of song.passages) {
    const getSection = (offset) => findSection(state.level, edges[first + offset]);
    let start = 0;
    for (let stop = 1; stop <= beatCount; stop++) {
      if (stop < beatCount && getSection(stop) === getSection(start)) continue;
      const intervals = [first, second].map((beat) => ({ start: edges[beat + start], end: edges[beat + stop] }));
      arcs.push({ intervals, color: getSection(start).type.color, weight, totalWeight: weight * (stop - start) });
      start = stop;
    }
  }
  arcs.sort((first, second) => second.totalWeight - first.totalWeight);
}

/** Test whether the middle of an interval lies in a section of the selected type. */
const isInSelection = ({ start, end }) =>
  state.selectedType.sections.some((section) => containsTime(section, (start + end) / 2));

function drawArcs() {
  const { context, height } = resetCanvas(getElement("arcs"));
  const visibleArcs = arcs.filter(({ intervals }) => intervals.some(isInViewport));
  for (const { intervals, color, weight } of visibleArcs.slice(0, MAX_ARC_COUNT).reverse()) {
    const [passage, repeat] = intervals;
    const isDimmed = state.selectedType && !intervals.some(isInSelection);
    const opacity = weight * (isDimmed ? 0.25 : 1);
    context.beginPath();
    addArc(context, timeToX(passage.start), timeToX(repeat.end), height);
    addArc(context, timeToX(repeat.start), timeToX(passage.end), height);
    context.fillStyle = color;
    context.strokeStyle = color;
    context.globalAlpha = 0.3 * opacity;
    context.fill();
    context.globalAlpha = 0.55 * opacity;
    context.stroke();
  }
}

watchState(["level"], buildArcs);
watchState(["level", "selectedType", "viewport"], drawArcs);
