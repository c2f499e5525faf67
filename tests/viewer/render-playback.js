/** @file Offline rendering of the page's playback, for tests. */

/**
 * Render a loop, or else the jukebox at its highest rate.
 * @param {{seconds: number, start: number, loop?: {start: number, end: number}}} options - All in seconds.
 * @returns {Promise<{samples: string, jumps: object[]}>} The left channel as base64 float32, and the jumps.
 */
export async function renderPlayback({ seconds, start, loop }) {
  const specifiers = ["#audio/scheduler", "#audio/routes", "#audio/random-walk", "#song"];
  const [{ Scheduler }, routes, { RandomWalk }, { song }] = await Promise.all(specifiers.map((name) => import(name)));
  const { channelCount, sampleRate } = song.audio;
  const context = new OfflineAudioContext(channelCount, seconds * sampleRate, sampleRate);
  const route = loop ? routes.createLoopRoute(loop) : routes.createWalkRoute(new RandomWalk(0, () => 0.999));
  const scheduler = new Scheduler(context, start, route);
  await scheduler.scheduleUntil(seconds);
  const jumps = new Set();
  for (let time = 0; time < seconds; time += 0.05) jumps.add(scheduler.getStatus(time).jump);
  const reader = new FileReader();
  reader.readAsDataURL(new Blob([(await context.startRendering()).getChannelData(0)]));
  await new Promise((resolve) => reader.addEventListener("load", resolve));
  return { samples: reader.result.split(",")[1], jumps: [...jumps].filter(Boolean) };
}
