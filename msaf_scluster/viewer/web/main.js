/** @file The entry point. Each module attaches itself to its elements and to the state, in the order of import. */

import "#theme";
import "#timeline/viewport";
import "#audio/transport";
import "#audio/jukebox";
import "#timeline/arcs";
import "#timeline/waveform";
import "#timeline/level-selector";
import "#timeline/reference";
import "#timeline/bands";
import "#timeline/overlay";
import "#timeline/similarity";
import "#editor/section-list";
import "#editor/controls";
import "#editor/drag";
import "#editor/download";
import "#keyboard";
import { getElement } from "#dom";
import { song } from "#song";
import { formatCount, formatPercentage, formatTime, joinDetails } from "#text-formatting";

if (song.title) {
  document.title = song.title;
  getElement("title").textContent = song.title;
}
getElement("facts").textContent = joinDetails([
  formatTime(song.duration),
  song.tempoText,
  song.downbeats.length > 0 && formatCount(song.downbeats.length, "bar"),
  song.confidence !== null && `${formatPercentage(song.confidence)} confidence`,
  song.method === "paper" && "the paper's method",
]);
performance.mark("ready");
