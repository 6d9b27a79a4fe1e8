export function download(name: string, type: string, parts: BlobPart[]): void {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(parts, { type }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** Quotes `text` for CSV. Text that a spreadsheet would run as a formula gets a leading "'". */
export function csvCell(text: string): string {
  const formula = /^[=+\-@\t\r]/.test(text);
  if (!formula && !/[,;\t"\n\r]/.test(text)) return text;
  return `"${formula ? "'" : ""}${text.replaceAll('"', '""')}"`;
}
