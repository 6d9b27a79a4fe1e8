#include "store/backup.h"

#include <endian.h>
#include <fcntl.h>
#include <fmt/ranges.h>
#include <fnmatch.h>
#include <unistd.h>
#include <zlib.h>

#include <cstdio>

#include "base/os/system.h"
#include "base/strings.h"

namespace berth {
namespace {

using Cell = stored::BackupPart::Cell;

constexpr std::string_view kFirstLine = "berth backup\n";
constexpr size_t kPartBytes = 1 * kMiB;
// Far larger than any real part. It bounds the memory that a damaged size field can cost.
constexpr size_t kMaxPartBytes = 1 * kGiB;

struct PartHeader {
  uint32_t size = 0;
  uint32_t checksum = 0;
};

// The checksum is seeded with the part's number, so that a missing part is detected too.
uint32_t PartChecksum(uint32_t number, const std::string& bytes) {
  return crc32_z(number, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

// Returns the cell's approximate size in bytes.
size_t SetCell(const SqlValue& from, Cell& cell) {
  if (const auto* text = std::get_if<std::string_view>(&from.value))
    cell.set_text(std::string(*text));
  if (const auto* blob = std::get_if<Blob>(&from.value)) cell.set_blob(std::string(blob->bytes));
  if (const auto* real = std::get_if<double>(&from.value)) cell.set_real(*real);
  if (const auto* integer = std::get_if<int64_t>(&from.value)) cell.set_integer(*integer);
  return cell.text().size() + cell.blob().size() + sizeof(int64_t);
}

SqlValue ValueOf(const Cell& cell) {
  switch (cell.value_case()) {
    case Cell::kReal: return cell.real();
    case Cell::kText: return cell.text();
    case Cell::kBlob: return Blob{cell.blob()};
    default: return cell.integer();
  }
}

bool IsSqlName(std::string_view name) {
  return !name.empty() &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz_0123456789") == std::string::npos;
}

// Reads `size` bytes, or fewer at the end of the file. Memory is allocated only as bytes arrive,
// because `size` may be damaged.
Result<std::string> ReadUpTo(std::FILE* file, size_t size) {
  std::string bytes;
  while (bytes.size() < size && std::feof(file) == 0) {
    const size_t had = bytes.size();
    bytes.resize(std::min(size, had + kPartBytes));
    bytes.resize(had + std::fread(bytes.data() + had, 1, bytes.size() - had, file));
    if (std::ferror(file) != 0) return SystemError("cannot read the backup");
  }
  return bytes;
}

// An empty file counts as a backup.
bool IsBackup(const Path& file) {
  const Result<Fd> fd = OpenFile(file, O_RDONLY);
  std::string start(kFirstLine.size(), 0);
  const ssize_t size = fd.ok() ? read(fd->get(), start.data(), start.size()) : -1;
  return size == 0 || start == kFirstLine;
}

// Removes the partial files of backups of any name, because names often contain the date and so
// never recur. A partial file that is still being written is locked, and stays.
void RemoveAbandonedPartials(const Path& folder) {
  for (const Path& partial : ListFolder(folder)) {
    std::error_code ignored;
    if (fnmatch("*.????????.partial", partial.filename().c_str(), 0) == 0 &&
        is_regular_file(symlink_status(partial, ignored)) && IsBackup(partial) &&
        LockFile(partial).ok())
      unlink(partial.c_str());
  }
}

}  // namespace

Status DumpTables(Database& database, const Schema& schema, const BackupSink& write) {
  for (const auto& [table, is_ordered, first_format] : schema.tables) {
    stored::BackupPart part;
    part.set_table(table);
    size_t bytes = 0;
    Status written;
    const auto add = [&](const SqlRow& row) {
      const bool is_first = part.columns().empty();
      for (int column = 0; column < row.columns(); ++column) {
        if (row.Name(column) == "rowid") continue;
        if (is_first) part.add_columns(std::string(row.Name(column)));
        bytes += SetCell(row.Value(column), *part.add_cells());
      }
      if (bytes < kPartBytes) return true;
      written = write(part);
      part.clear_cells();
      bytes = 0;
      return written.ok();
    };
    RETURN_IF_ERROR(database.Scan(
        fmt::format("SELECT * FROM {}{}", table, is_ordered ? " ORDER BY rowid" : ""), {}, add));
    RETURN_IF_ERROR(written);
    if (!part.cells().empty()) RETURN_IF_ERROR(write(part));
  }
  return Ok();
}

Status LoadRows(Database& database, const stored::BackupPart& part) {
  const int width = part.columns_size();
  if (width == 0 || part.cells_size() % width != 0 || !IsSqlName(part.table()) ||
      !std::ranges::all_of(part.columns(), IsSqlName))
    return Error(Code::kDataLoss, "the backup's table {} is not valid", Quoted(part.table()));
  const std::string sql =
      fmt::format("INSERT INTO {} ({}) VALUES ({})", part.table(), fmt::join(part.columns(), ", "),
                  fmt::join(std::vector<char>(width, '?'), ", "));
  SqlValues values;
  for (const Cell& cell : part.cells()) {
    values.push_back(ValueOf(cell));
    if (std::ssize(values) == width) RETURN_IF_ERROR(database.Run(sql, std::exchange(values, {})));
  }
  return Ok();
}

Status WriteBackupFile(const Path& file, const std::function<Status(const BackupSink&)>& produce) {
  if (std::error_code ignored; Exists(file) && !(is_regular_file(file, ignored) && IsBackup(file)))
    return Error(Code::kAlreadyExists, "{} exists, and is not a backup; choose another name",
                 file.string());
  RemoveAbandonedPartials(file.has_parent_path() ? file.parent_path() : ".");
  const Path partial = fmt::format("{}.{}.partial", file.string(), RandomHex(4));
  ASSIGN_OR_RETURN(const Fd fd, OpenFile(partial, O_WRONLY | O_CREAT | O_EXCL));
  // A failure to lock is harmless. If the file system has no locks, no other backup gets this lock
  // either, and so none removes the file.
  const Result<Fd> lock = LockFile(partial);
  const auto failure = [&] { return SystemError("cannot write " + file.string()); };
  uint32_t parts = 0;
  const auto write = [&](const stored::BackupPart& part) {
    const std::string bytes = part.SerializeAsString();
    const PartHeader header{htole32(bytes.size()), htole32(PartChecksum(parts++, bytes))};
    return WriteAll(fd.get(), {reinterpret_cast<const char*>(&header), sizeof header}) &&
                   WriteAll(fd.get(), bytes)
               ? Ok()
               : failure();
  };
  Status status = WriteAll(fd.get(), kFirstLine) ? produce(write) : failure();
  stored::BackupPart last;
  last.set_is_last(true);
  if (status.ok()) status = write(last);
  if (status.ok()) status = fsync(fd.get()) == 0 ? MoveFile(partial, file) : failure();
  if (!status.ok()) unlink(partial.c_str());
  return status;
}

Status ReadBackupFile(const Path& file, const BackupSink& consume) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> input(std::fopen(file.c_str(), "rbe"),
                                                              std::fclose);
  if (input == nullptr) return SystemError("cannot open " + file.string());
  ASSIGN_OR_RETURN(const std::string line, ReadUpTo(input.get(), kFirstLine.size()));
  if (line != kFirstLine) return Invalid("{} is not a backup that berth wrote", file.string());
  stored::BackupPart part;
  for (size_t number = 0, offset = line.size();; ++number) {
    PartHeader header;
    ASSIGN_OR_RETURN(const std::string start, ReadUpTo(input.get(), sizeof header));
    start.copy(reinterpret_cast<char*>(&header), sizeof header);
    const size_t size = le32toh(header.size);
    ASSIGN_OR_RETURN(const std::string bytes,
                     ReadUpTo(input.get(), size <= kMaxPartBytes ? size : 0));
    if (size == 0 || bytes.size() != size ||
        le32toh(header.checksum) != PartChecksum(number, bytes) || !part.ParseFromString(bytes)) {
      return Error(Code::kDataLoss, "{} is damaged or cut short at byte {}; use another backup",
                   file.string(), offset);
    }
    if (part.is_last()) return Ok();
    RETURN_IF_ERROR(consume(part));
    offset += sizeof header + size;
  }
}

}  // namespace berth
