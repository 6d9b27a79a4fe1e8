import type { JobCounts, Resources } from "../api/types";

export const SECOND_US = 1e6;
export const MINUTE_US = 60 * SECOND_US;
export const HOUR_US = 60 * MINUTE_US;
export const DAY_US = 24 * HOUR_US;

/** The only named resource whose amount is in bytes. */
export const DISK = "ephemeral-storage";

const formats = [0, 1, 2, 3].map((n) => new Intl.NumberFormat("en", { maximumFractionDigits: n }));

export function nowUs(): number {
  return Date.now() * 1000;
}

export function number(value: number, decimals: 0 | 1 | 2 | 3 = 0): string {
  return formats[decimals]?.format(value) ?? "";
}

export function plural(count: number, noun: string): string {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Formats a number of CPUs or GPUs that is given in thousandths: 1500 becomes "1.5". */
export function devices(millis: number): string {
  return number(millis / 1000, millis < 10_000 ? 3 : millis < 100_000 ? 1 : 0);
}

export function bytes(value: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), units.length - 1);
  const scaled = value / 1024 ** power;
  return `${number(scaled, scaled < 100 ? 1 : 0)} ${units[power] ?? ""}`;
}

export function percent(fraction: number): string {
  return fraction > 0 && fraction < 0.005 ? "<1%" : `${number(100 * fraction)}%`;
}

/** Formats a duration with at most two units, such as "3h 20m". */
export function duration(us: number): string {
  const pair = (large: number, first: string, small: number, second: string): string => {
    const rest = Math.floor((us % large) / small);
    return `${Math.floor(us / large)}${first}${rest ? ` ${rest}${second}` : ""}`;
  };
  if (us >= DAY_US) return pair(DAY_US, "d", HOUR_US, "h");
  if (us >= HOUR_US) return pair(HOUR_US, "h", MINUTE_US, "m");
  if (us >= MINUTE_US) return pair(MINUTE_US, "m", SECOND_US, "s");
  if (us >= SECOND_US) return `${Math.floor(us / SECOND_US)}s`;
  return us >= 1000 ? `${Math.floor(us / 1000)}ms` : "0s";
}

/** Formats a time relative to now, with one unit, such as "3h ago" or "in 5m". */
export function relative(timeUs: number): string {
  const age = nowUs() - timeUs;
  if (Math.abs(age) < 2 * SECOND_US) return "just now";
  const span = duration(Math.abs(age)).replace(/ .*/, "");
  return age > 0 ? `${span} ago` : `in ${span}`;
}

/** Formats a time as "2026-03-01 14:05:09", in the browser's time zone. */
export function localTime(timeUs: number): string {
  const offsetMs = new Date(timeUs / 1000).getTimezoneOffset() * 60_000;
  const shifted = new Date(timeUs / 1000 - offsetMs);
  return Number.isNaN(shifted.getTime())
    ? ""
    : shifted.toISOString().slice(0, 19).replace("T", " ");
}

export function resources(of: Resources | undefined): string {
  if (!of) return "";
  return [
    of.cpu_millis > 0 && `${devices(of.cpu_millis)} CPU`,
    of.memory_bytes > 0 && bytes(of.memory_bytes),
    of.gpu_millis > 0 && `${devices(of.gpu_millis)} GPU`,
    ...Object.entries(of.named).map(([name, amount]) =>
      name === DISK ? `${bytes(amount)} disk` : `${number(amount)} ${name}`,
    ),
  ]
    .filter(Boolean)
    .join(" · ");
}

export function total(counts: JobCounts | undefined): number {
  return (Object.values(counts ?? {}) as number[]).reduce((sum, count) => sum + count, 0);
}

/** Capitalizes the first letter. Enum values and the server's messages come in lower case. */
export function capital(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
