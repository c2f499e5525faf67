/** @file Downloads of the corrected sections, as JAMS or as lines of labels. */

import { createElement, getElement, isRepeatedClick } from "#dom";
import { isEdited } from "#editor/history";
import { getLevelName, originalLevels, SECTIONS_INDEX } from "#levels";
import { song } from "#song";
import { state, watchState } from "#state";
import { clearUnsavedWarning, listKeys, readValue, storePreference } from "#storage";
import { getTypeName } from "#type-names";

const BACKUP_KEY_PREFIX = `${song.identity}:backup:`;
const labelMenu = getElement("labels");
let latestBackup;

const getSectionName = (section) => getTypeName(section.type);

/** Test whether the current level has functions, or the analysis found any. */
const hasFunctions = () =>
  [...state.level.sections, ...originalLevels[song.bestLevelIndex]].some((section) => section.function);

/** Format a section's label as "name [function]", which the readers split back into the two. */
const formatFullLabel = (section) => `${getSectionName(section)} [${section.function || song.noFunctionText}]`;

// By the value of the label menu.
const LABEL_FORMATTERS = {
  both: formatFullLabel,
  types: getSectionName,
  functions: (section) => section.function || getSectionName(section),
};

/** Format a band as .lab or Audacity labels, which differ only in their extension. */
function formatLines(band, formatLabel) {
  const formatLine = (section) => `${section.start.toFixed(6)}\t${section.end.toFixed(6)}\t${formatLabel(section)}\n`;
  return band.sections.map(formatLine).join("");
}

const formatCurrentLevel = () => formatLines(state.level, LABEL_FORMATTERS[hasFunctions() ? labelMenu.value : "types"]);

/** Round down to a multiple of 2^-32 s. These subtract exactly, so a start plus a duration is the next start. */
const quantizeTime = (seconds) => Math.floor(seconds * 2 ** 32) / 2 ** 32;

function buildObservation({ start, end }, value, confidence) {
  return { time: quantizeTime(start), duration: quantizeTime(end) - quantizeTime(start), value, confidence };
}

function buildAnnotation(namespace, data) {
  return {
    namespace,
    time: 0,
    duration: song.duration,
    annotation_metadata: {
      annotation_tools: "msaf-scluster",
      data_source: isEdited() ? "program, corrected in the interactive page" : "program",
    },
    sandbox: { level: state.level.index, named_levels: song.namedLevels },
    data,
  };
}

/** Format all levels as JAMS. Beats are omitted, because they are unchecked and a reference's beats are trusted. */
function formatJams() {
  const { sections } = state.level;
  const names = sections.map((section) => buildObservation(section, getSectionName(section), section.confidence));
  const functions = sections.map((section) =>
    buildObservation(section, section.function || "no_function", section.functionConfidence),
  );
  const levels = state.levels.flatMap((level) =>
    level.sections.map((section) => {
      const value = {
        label: getSectionName(section),
        level: level.index,
        function: section.function,
        function_confidence: section.functionConfidence,
      };
      return buildObservation(section, value, section.confidence);
    }),
  );
  const annotations = [
    buildAnnotation("segment_open", names),
    ...(hasFunctions() ? [buildAnnotation("segment_salami_function", functions)] : []),
    buildAnnotation("multi_segment", levels),
  ];
  const metadata = { title: song.title, duration: song.duration, jams_version: "0.3.5" };
  return `${JSON.stringify({ file_metadata: metadata, annotations, sandbox: {} }, null, 2)}\n`;
}

/** Get a download's suffix. The best level has only the extension, so that a dataset finds it as the reference. */
function getLevelSuffix(extension) {
  const { index } = state.level;
  return index === song.bestLevelIndex ? extension : `${getLevelName(index) ?? `level${index}`}.${extension}`;
}

/** Download `text` under the song's stem with `suffix`. */
function downloadText(suffix, text) {
  const stem = song.title.replace(/\.[a-z][a-z\d]{1,3}$/i, "") || "sections";
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  createElement("a", { href, download: `${stem}.${suffix}` }).click();
}

/**
 * Store the corrected sections as text, or offer those of the page of another analysis of this recording.
 * An edit history can be replayed only on its own analysis, whose page may have been overwritten or deleted.
 */
function updateBackup() {
  const lines = formatLines(state.levels[SECTIONS_INDEX] ?? state.levels[song.bestLevelIndex], formatFullLabel);
  const ownKey = `${BACKUP_KEY_PREFIX}${song.analysis}:${song.functionsDigest}`;
  const ownBackup = readValue(ownKey);
  if (isEdited() && ownBackup?.lines !== lines) storePreference(ownKey, { lines, timestamp: Date.now() });
  if (!isEdited() && ownBackup) storePreference(ownKey, null);
  const backups = listKeys(BACKUP_KEY_PREFIX).map(readValue).filter(Boolean);
  latestBackup = backups.sort((first, second) => second.timestamp - first.timestamp)[0];
  getElement("backup").hidden = isEdited() || !latestBackup || latestBackup.lines === lines;
}

const BUTTON_ACTIONS = {
  "save-jams": () => {
    downloadText(getLevelSuffix("jams"), formatJams());
    clearUnsavedWarning(); // Only JAMS contains the corrections of every level.
  },
  "save-lab": () => downloadText(getLevelSuffix("lab"), formatCurrentLevel()),
  "save-audacity": () => downloadText(getLevelSuffix("txt"), formatCurrentLevel()),
  "save-backup": () => downloadText("corrected.lab", latestBackup.lines),
};
for (const [id, action] of Object.entries(BUTTON_ACTIONS)) {
  getElement(id).addEventListener("click", (event) => {
    if (!isRepeatedClick(event)) action();
  });
}
watchState(["level"], () => {
  labelMenu.hidden = !hasFunctions();
});
watchState(["levels", "names"], updateBackup);
