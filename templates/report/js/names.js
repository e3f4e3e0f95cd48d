// Shortens Rust, C++ and Go names from the left, so that the function itself stays visible.

const OPENING = "<([{";
const CLOSING = ">)]}";
// Tokens whose brackets do not nest.
const UNNESTED = /operator(?:\(\)|\[\]|<=>|<<=?|>>=?|[<>]=?|->\*?| [\w:]+(?:\[\])?)|->/y;
const ANONYMOUS = /^(?:\{|'lambda|\$_\d|operator\(\)|func\d|gowrap\d|deferwrap\d|\d)/;
const SUFFIXES = /(?: (?:const|volatile|&&?|\[clone [^\]]*\]|\(\.[\w.]+\)))+$/;
const MAX_NESTING = 8;

/** `forms` are ever shorter spellings, and `short` is the one for a list. */
export function parsedName(data, fn) {
  data.parsedNames ??= new Array(data.names.length);
  data.parsedNames[fn] ??= parseName(data.names[fn]);
  return data.parsedNames[fn];
}

function parseName(name) {
  const isPath = name.includes("::") || /^[^.]*[<(]/.test(name);
  const separator = isPath ? "::" : ".";
  const parts = name.startsWith("[") ? [] : isPath ? pathParts(name, 0) : goParts(name);
  if (!parts.length) return { short: name, forms: [name] };
  let own = parts.length - 1; // a closure means nothing without its function
  while (own > 0 && ANONYMOUS.test(parts[own])) own--;
  const forms = parts.slice(0, own + 1).map((_, first) => parts.slice(first).join(separator));
  return { short: forms.at(-2) ?? forms[0], forms: [name, ...forms] };
}

function goParts(name) {
  const bare = name.replace(/\[.*\]/, "[…]");
  if (bare.includes(" ")) return [];
  const path = bare.replace(/\/v\d+\./, "."); // a major version is no package name
  return splitOutside(path.slice(path.lastIndexOf("/") + 1), ".").filter(Boolean);
}

function pathParts(name, nesting) {
  const words = splitOutside(name.replace(SUFFIXES, "").replaceAll(") const::", ")::"), " ");
  const parts = [];
  for (const part of splitOutside(words.at(-1), "::")) {
    const isType = part.startsWith("<") && (!parts.length || part.startsWith("<impl "));
    if (isType && nesting < MAX_NESTING) parts.push(...pathParts(selfType(part), nesting + 1));
    else parts.push(withoutArguments(part));
  }
  return parts.filter(Boolean);
}

/** The type in Rust's `<Type>`, `<Type as Trait>` and `<impl Trait for Type>`. */
function selfType(part) {
  const inner = part.slice(1, -1).replace(/^impl /, "");
  const [type, trait] = splitOutside(splitOutside(inner, " for ").at(-1), " as ");
  const bare = splitOutside(type.replace(/^(?:&|\*const |\*?mut |dyn )+/, ""), " + ")[0];
  return /^\w+::/.test(bare) ? bare : (trait ?? bare);
}

function withoutArguments(part) {
  if (part.startsWith("{")) return part.replace(/\(.*\)/, "");
  if (part.startsWith("[")) return "[…]";
  UNNESTED.lastIndex = 0;
  return UNNESTED.exec(part)?.[0] ?? part.match(/^[^<([]*/)[0];
}

/** Splits where `separator` stands outside all brackets. */
function splitOutside(text, separator) {
  const parts = [];
  let start = 0;
  for (let i = 0, depth = 0; i < text.length; ) {
    UNNESTED.lastIndex = i;
    if (UNNESTED.test(text)) {
      i = UNNESTED.lastIndex + (text.startsWith(" <", UNNESTED.lastIndex) ? 1 : 0);
    } else if (!depth && text.startsWith(separator, i)) {
      parts.push(text.slice(start, i));
      i += separator.length;
      start = i;
    } else {
      if (OPENING.includes(text[i])) depth++;
      else if (depth && CLOSING.includes(text[i])) depth--;
      i++;
    }
  }
  return [...parts, text.slice(start)];
}
