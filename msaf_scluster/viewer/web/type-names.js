/** @file The names that the user gives to section types. Each has its own storage key, so tabs cannot conflict. */

import { isGeneratedLabel } from "#levels";
import { song } from "#song";
import { state, updateState } from "#state";
import { listKeys, readValue, storeCorrection, watchStorage } from "#storage";

const KEY_PREFIX = `${song.identity}:name:`;
const FUNCTION_PATTERNS = song.functionPatterns.map(([name, source]) => [name, new RegExp(source, "i")]);

/** The key that marks the name under `identity` as belonging only to the type whose `nameKey` is that identity. */
const getOwnerKey = (identity) => `${identity}:`;

/** Copy the stored names into the state. */
function loadNames() {
  const names = { ...readValue(song.identity) }; // Version 0.1 stored all names in one object.
  for (const key of listKeys(KEY_PREFIX)) names[key.slice(KEY_PREFIX.length)] = readValue(key);
  if (JSON.stringify(names) !== JSON.stringify(state.names)) updateState({ names });
}

/**
 * Get the name that the user gave a type, in this page or in the annotation that the page was made from.
 * @param {import("#levels").SectionType} type
 * @returns {string} The name, or "".
 */
export function getCustomName({ label, identity, nameKey }) {
  // Versions up to 0.2 stored every name under the identity, without an owner.
  const unownedName = getOwnerKey(identity) in state.names ? undefined : state.names[identity];
  return (state.names[nameKey] ?? unownedName) || (isGeneratedLabel(label) ? "" : label);
}

/**
 * Get a type's custom name, or else its label.
 * @param {import("#levels").SectionType} type
 * @returns {string}
 */
export const getTypeName = (type) => getCustomName(type) || type.label;

/**
 * Store a type's name.
 * @param {import("#levels").SectionType} type
 * @param {string} name - Runs of white space and control characters become one space. "" removes the name.
 */
export function renameType({ identity, nameKey }, name) {
  if (nameKey === identity) storeCorrection(KEY_PREFIX + getOwnerKey(identity), "");
  storeCorrection(KEY_PREFIX + nameKey, name.replace(/[\s\p{Cc}]+/gu, " ").trim());
  loadNames();
}

/**
 * Find the function that a name contains as a whole word, by the same patterns as the annotation readers.
 * @param {string} name
 * @returns {string} One of `song.functions`, or "".
 */
export const findNamedFunction = (name) => FUNCTION_PATTERNS.find(([, pattern]) => pattern.test(name))?.[0] ?? "";

watchStorage(loadNames);
