// `node links.ts PAGE…`: fails if a relative link in a Markdown page leads to no file, or to no heading in it.
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";

const FENCED_CODE = /^[ >]*(`{3,}|~{3,})[^]*?^[ >]*\1[`~]* *$/gm;
const INLINE_CODE = /(?<!`)(`+)(?!`)(?:.|\n(?!\n))*?(?<!`)\1(?!`)/g;
const COMMENT = /<!--[^]*?-->/g;
/** Inline links and images, definitions of references, and HTML's attributes. */
const LINKS = [
  /\]\(\s*(?:<([^>]*)>|((?:[^\s()]|\([^\s()]*\))+))/,
  /^ {0,3}\[[^\]^][^\]]*\]: *(\S+)/,
  /\b(?:href|src)="([^"]+)"/,
];
const LINK = new RegExp(LINKS.map(({ source }) => source).join("|"), "gm");
const ABSOLUTE = /^([a-z][a-z\d+.-]*:|\/\/)/i;

/** Keeps the line breaks, so that lines keep their numbers. */
const without = (pattern: RegExp, text: string): string => text.replace(pattern, (match) => match.replace(/./g, ""));
const prose = (page: string): string => without(COMMENT, without(FENCED_CODE, readFileSync(page, "utf8")));

/** As GitHub makes them: a repeated heading gets a number. */
function anchorsOf(page: string): Set<string> {
  const text = prose(page);
  const anchors = new Set<string>();
  for (const [, heading] of text.matchAll(/^#{1,6} +(.*?)(?: +#+)? *$/gm)) {
    const shown = heading.replace(/\]\([^)]*\)/g, "");
    const slug = shown.toLowerCase().replace(/[^\p{L}\p{M}\p{N}_ -]/gu, "").replaceAll(" ", "-");
    let anchor = slug;
    for (let repeat = 1; anchors.has(anchor); repeat++) anchor = `${slug}-${repeat}`;
    anchors.add(anchor);
  }
  for (const [, id] of text.matchAll(/<\w+ [^>]*\b(?:id|name)="([^"]+)"/g)) anchors.add(id);
  return anchors;
}

function faultOf(page: string, link: string): string | undefined {
  const [path, anchor] = link.split("#").map(decodeURIComponent);
  const file = path ? join(path.startsWith("/") ? "." : dirname(page), path) : page;
  if (!existsSync(file)) return `there is no ${file}`;
  if (anchor && file.endsWith(".md") && !anchorsOf(file).has(anchor)) return `${file} has no such heading`;
}

function brokenLinks(page: string): string[] {
  const text = without(INLINE_CODE, prose(page));
  return [...text.matchAll(LINK)].flatMap((match) => {
    const link = match.slice(1).find(Boolean) ?? "";
    const fault = ABSOLUTE.test(link) ? undefined : faultOf(page, link);
    return fault ? `${page}:${text.slice(0, match.index).split("\n").length}: ${link}: ${fault}` : [];
  });
}

const pages = process.argv.slice(2);
if (!pages.length) throw new Error("name at least one Markdown page");
const broken = pages.flatMap(brokenLinks);
console.log([...broken, `Broken links in ${pages.length} pages: ${broken.length}`].join("\n"));
process.exitCode = broken.length ? 1 : 0;
