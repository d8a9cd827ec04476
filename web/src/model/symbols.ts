// What the frames are called, and which of them a search finds.
import type { FunctionData, SymbolData } from "../data";

/** These two are frames, and functions of the same number. They stand for what was left out of the smallest stacks. */
export const smallerFrames = 0;
export const smallerSites = 1;

function baseName(path: string): string {
  return path.startsWith("node:") ? path : path.slice(path.lastIndexOf("/") + 1);
}

export class Symbols {
  readonly functions: FunctionData[];
  /** By frame. */
  readonly functionOf: Int32Array;
  readonly languages: Set<FunctionData["language"]>;
  private searched?: string[];

  constructor(private readonly data: SymbolData) {
    this.functions = data.functions;
    this.languages = new Set(data.functions.map((each) => each.language));
    this.functionOf = Int32Array.from(data.frame_functions);
  }

  about(frame: number): FunctionData {
    return this.functions[this.functionOf[frame]];
  }

  line(frame: number): number {
    return this.data.frame_lines[frame];
  }

  /** The file and the line; with no file, the module. */
  path(frame: number): string {
    const file = this.data.paths[this.data.frame_files[frame]];
    if (!file) return this.data.paths[this.about(frame).module];
    return this.line(frame) === 0 ? file : `${file}:${String(this.line(frame))}`;
  }

  /** The same with no folder. Code with no name is called by its module already. */
  location(frame: number): string {
    const location = baseName(this.path(frame));
    return this.about(frame).name.startsWith(`${location}+0x`) ? "" : location;
  }

  title(frame: number): string {
    const { name, whole } = this.about(frame);
    return `${whole || name}\n${this.path(frame)}`.trim();
  }

  /** 1 for each frame with the text in its function, its file and line, or its module. `*` is any characters. */
  matching(text: string): Uint8Array {
    const squeezed = (words: string): string => words.toLowerCase().replace(/[^\S\n]+/g, " ");
    this.searched ??= this.data.frame_lines.map((_, frame) => {
      const { name, module } = this.about(frame);
      return squeezed(`${name} ${this.location(frame)}\n${this.title(frame)}\n${this.data.paths[module]}\n`);
    });
    // A line's number must match whole: shop.cpp:18 is not shop.cpp:180.
    const parts = `${squeezed(text.trim())}${/:\d+\s*$/.test(text) ? "\n" : ""}`.split("*");
    return Uint8Array.from(this.searched, (words) => {
      let from = 0;
      return Number(parts.every((part) => (from = words.indexOf(part, from)) >= 0 && (from += part.length) >= 0));
    });
  }
}
