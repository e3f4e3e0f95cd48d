// A frame's colour: its package's hue, or in a comparison how much it changed.

const HUES = [62, 185, 295, 88, 240, 145, 48, 210];
const GREW = 27;
const SHRANK = 252;
const NEUTRAL = 260;

const LIGHT = { chroma: 0.095, lightness: 84, inlined: 3, quiet: 91, strong: 71 };
const DARK = { chroma: 0.075, lightness: 46, inlined: -3, quiet: 33, strong: 52 };

export const darkScheme = matchMedia("(prefers-color-scheme: dark)");

export function packageColor(name, fn, isInlined) {
  const tone = darkScheme.matches ? DARK : LIGHT;
  const shift = (fn % 5) - 2; // tells neighbours apart
  const lightness = tone.lightness + shift / 2 + (isInlined ? tone.inlined : 0);
  const chroma = tone.chroma * (isInlined ? 0.75 : 1);
  return oklch(lightness, chroma, HUES[hash(name) % HUES.length] + 2 * shift);
}

export function changeColor(value, base) {
  const tone = darkScheme.matches ? DARK : LIGHT;
  const change = Math.abs(value - base) / Math.max(Math.abs(value), Math.abs(base));
  if (!(change > 0.005)) return quietColor();
  const strength = Math.min(1, change);
  const lightness = tone.quiet + (tone.strong - tone.quiet) * strength;
  return oklch(lightness, 0.015 + 0.15 * strength, value > base ? GREW : SHRANK);
}

/** For libraries and for what has not changed, which recede. */
export function quietColor() {
  return oklch((darkScheme.matches ? DARK : LIGHT).quiet, 0.01, NEUTRAL);
}

/** In this space equal lightness looks equal, so text reads as well on every hue. */
function oklch(lightness, chroma, hue) {
  return `oklch(${lightness}% ${chroma} ${hue})`;
}

function hash(text) {
  let sum = 0;
  for (let i = 0; i < text.length; i++) sum = (sum * 31 + text.charCodeAt(i)) % 65521;
  return sum;
}
