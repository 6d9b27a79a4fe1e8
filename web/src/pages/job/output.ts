// Holds a run's output as text, and drops the oldest part to keep the size bounded.

const MOST_CHARACTERS = 400_000;
const MOST_PIECES = 2000;
// eslint-disable-next-line no-control-regex -- A terminal's commands and control characters.
const CONTROLS = /\x1b\[[0-?]{0,64}[ -/]?[@-~]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]/g;

export interface Piece {
  isError: boolean;
  text: string;
}

export class Output {
  readonly pieces: Piece[] = [];
  /** Whether the beginning of the output has been dropped. */
  isCut = false;
  #size = 0;
  readonly #decoders = [new TextDecoder(), new TextDecoder()] as const;

  add(bytes: Uint8Array, isError: boolean): void {
    const text = this.#decoders[isError ? 1 : 0].decode(bytes, { stream: true });
    if (!text) return;
    const last = this.pieces.at(-1);
    if (last?.isError === isError) last.text += text;
    else this.pieces.push({ isError, text });
    this.#size += text.length;
    this.#trim();
  }

  #trim(): void {
    for (let first = this.pieces[0]; first; first = this.pieces[0]) {
      const excess = this.pieces.length > MOST_PIECES ? Infinity : this.#size - MOST_CHARACTERS;
      if (excess <= 0) return;
      this.isCut = true;
      this.#size -= Math.min(excess, first.text.length);
      first.text = first.text.slice(excess);
      if (!first.text) this.pieces.shift();
    }
  }
}

/**
 * Removes terminal escape codes, such as colours. Of a line that a progress bar has rewritten with
 * "\r", only the last version is kept.
 */
export function readable(text: string): string {
  return text
    .replace(CONTROLS, "")
    .split("\n")
    .map((line) => line.split("\r").findLast(Boolean) ?? "")
    .join("\n");
}
