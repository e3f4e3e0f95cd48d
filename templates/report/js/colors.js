// A frame's colour: its module's hue, or in a comparison how much it changed.

const HUES = [30, 168, 262, 44, 204, 96, 16, 186];
// These recede, so that the program's own code stands out.
const RUNTIME = /^(?:std|core|alloc|runtime|__gnu_cxx|_.*|start_thread|clone3?)$/;
const GREW = 6;
const SHRANK = 212;
const NEUTRAL = 222;

const LIGHT = { saturation: 78, lightness: 75, inlined: 8, quiet: 88, strong: 66 };
const DARK = { saturation: 44, lightness: 33, inlined: -6, quiet: 22, strong: 42 };

export const darkScheme = matchMedia("(prefers-color-scheme: dark)");

export function moduleColor(module, fn, isInlined) {
  const tone = darkScheme.matches ? DARK : LIGHT;
  const shift = ((fn * 7) % 5) - 2 + (isInlined ? tone.inlined : 0); // tells neighbours apart
  if (RUNTIME.test(module)) {
    return hsl(NEUTRAL, 18, (tone.quiet * 2 + tone.lightness) / 3 + shift / 2);
  }
  return hsl(HUES[hash(module) % HUES.length] + shift, tone.saturation, tone.lightness + shift);
}

export function changeColor(value, base) {
  const tone = darkScheme.matches ? DARK : LIGHT;
  const change = Math.abs(value - base) / Math.max(Math.abs(value), Math.abs(base));
  if (!(change > 0.005)) return quietColor();
  const strength = Math.min(1, change) ** 0.7;
  const lightness = tone.quiet + (tone.strong - tone.quiet) * strength;
  return hsl(value > base ? GREW : SHRANK, tone.saturation * (0.5 + 0.6 * strength), lightness);
}

export function quietColor() {
  return hsl(NEUTRAL, 14, (darkScheme.matches ? DARK : LIGHT).quiet);
}

function hsl(hue, saturation, lightness) {
  return `hsl(${hue} ${saturation}% ${lightness}%)`;
}

function hash(text) {
  let sum = 0;
  for (let i = 0; i < text.length; i++) sum = (sum * 31 + text.charCodeAt(i)) % 65521;
  return sum;
}
