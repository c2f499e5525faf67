/** @file Random access to the recording's samples. Chunks are decoded on demand, so memory use is bounded. */

import { decodeBase64, song } from "#song";

const MAX_CACHED_CHUNKS = 8;
const { sampleRate, channelCount, sampleCount, chunkSampleCount, overlapSampleCount, pulse, pulseIndex } = song.audio;
const chunkElements = document.querySelectorAll("script.audio-chunk");
const decoder = new OfflineAudioContext(1, 1, sampleRate); // At the stream's own rate, so nothing is resampled.
const chunkCache = new Map(); // Ordered from the least to the most recently used.
let codecDelay;

const decodeMp3 = (base64) => decoder.decodeAudioData(decodeBase64(base64).buffer);

/**
 * Convert a time to a sample index.
 * @param {number} seconds
 * @returns {number}
 */
export const secondsToSamples = (seconds) => Math.round(seconds * sampleRate);

/** Measure, on a known pulse, the delay in samples that the encoder and this browser's decoder add. */
async function measureCodecDelay() {
  const samples = (await decodeMp3(pulse)).getChannelData(0);
  const peak = samples.reduce((first, second) => Math.max(first, second));
  return samples.indexOf(peak) - pulseIndex;
}

/** Get a promise of the AudioBuffer of chunk `index`. */
function loadChunk(index) {
  const chunk = chunkCache.get(index) ?? decodeMp3(chunkElements[index].textContent);
  chunkCache.delete(index);
  chunkCache.set(index, chunk);
  if (chunkCache.size > MAX_CACHED_CHUNKS) chunkCache.delete(chunkCache.keys().next().value);
  return chunk;
}

/**
 * Read a range of samples. Indices outside the recording give zeros.
 * @param {number} startIndex
 * @param {number} stopIndex - Exclusive.
 * @returns {Promise<Float32Array[]>} One array for each channel.
 */
export async function readSamples(startIndex, stopIndex) {
  codecDelay ??= measureCodecDelay();
  const channels = Array.from({ length: channelCount }, () => new Float32Array(stopIndex - startIndex));
  let index = Math.max(startIndex, 0);
  while (index < Math.min(stopIndex, sampleCount)) {
    const chunkIndex = Math.floor(index / chunkSampleCount);
    const endIndex = Math.min(stopIndex, (chunkIndex + 1) * chunkSampleCount);
    const offset = (await codecDelay) + overlapSampleCount - chunkIndex * chunkSampleCount;
    const chunk = await loadChunk(chunkIndex);
    for (const [channel, samples] of channels.entries()) {
      samples.set(chunk.getChannelData(channel).subarray(index + offset, endIndex + offset), index - startIndex);
    }
    index = endIndex;
  }
  return channels;
}
