// Fuzz targets for JSON Web Tokens and for backups of the store.

#include <absl/strings/escaping.h>

#include "auth/jwt.h"
#include "base/os/system.h"
#include "base/strings.h"
#include "store/backup.h"
#include "targets.h"

namespace berth::fuzz {
namespace {

// The public key is the generator point of P-256, so the private key is 1.
constexpr std::string_view kKeys =
    R"({"keys":[{"kty":"EC","crv":"P-256","kid":"a","x":"axfR8uEsQkf4vOblY6RA8ncDfYEt6zOg9KE5RdiYwpY",)"
    R"("y":"T-NC4v4af5uO5-tKfA-eFivOM1drMV7Oy7ZAaDe_UfU"}]})";

// The input has three lines: a key set, a token's header, and the rest of the token. The header is
// base64-encoded here, because a mutated encoding would hardly ever decode to JSON.
Status ParseToken(std::string_view text) {
  const auto [keys, token] = SplitOnce(text, '\n');
  ASSIGN_OR_RETURN(const KeySet set, KeySet::Parse(keys));
  const auto [header, rest] = SplitOnce(token.value_or(""), '\n');
  set.Verify(token.value_or("")).IgnoreError();
  set.Verify(absl::WebSafeBase64Escape(std::string(header)) + std::string(rest.value_or("")))
      .IgnoreError();
  return Ok();
}

Status LoadPart(const stored::BackupPart& part) {
  static const struct Folder {
    ~Folder() { std::filesystem::remove_all(path); }
    Path path = std::filesystem::temp_directory_path() / ("berth-fuzz-" + RandomHex(8));
  } kScratch;
  static const std::unique_ptr<Database> kDatabase = [] {
    std::filesystem::create_directory(kScratch.path);
    auto database = Location::OfFile(kScratch.path / "db").Open().value();
    BERTH_CHECK(database->Run("PRAGMA synchronous = OFF").ok());
    BERTH_CHECK(database->Run("CREATE TABLE IF NOT EXISTS t (a, b)").ok());
    return database;
  }();
  const Status loaded = LoadRows(*kDatabase, part);
  BERTH_CHECK(kDatabase->Run("DELETE FROM t").ok());
  return loaded;
}

// Reads the input both as a backup file and as a single part of one. The second way has no
// checksum, which would reject nearly every mutated input.
Status ParseBackup(std::string_view bytes) {
  stored::BackupPart part;
  return AnyOf(ReadBackupFile(AsFile(bytes), LoadPart),
               part.ParseFromString(std::string(bytes)) ? LoadPart(part) : Invalid("no part"));
}

std::vector<std::string> BackupSeeds() {
  stored::BackupPart part;
  part.set_table("t");
  part.add_columns("a");
  part.add_cells()->set_text("text");
  part.add_cells()->set_integer(7);
  const Path file = AsFile("");
  BERTH_CHECK(WriteBackupFile(file, [&](const BackupSink& write) { return write(part); }).ok());
  return {part.SerializeAsString(), ReadFile(file).value()};
}

}  // namespace

Targets StoreTargets() {
  return {
      {"jwt",
       ParseToken,
       {fmt::format("{}\n{}\n.e30.{}", kKeys, R"({"alg":"ES256","kid":"a"})", std::string(86, 'A')),
        fmt::format(R"({{"keys":[{{"kty":"RSA","e":"AQAB","n":"{0}"}}]}})"
                    "\n"
                    R"({{"alg":"PS256"}})"
                    "\n.e30.{0}",
                    std::string(344, '_'))}},
      {"backup", ParseBackup, BackupSeeds()}};
}

}  // namespace berth::fuzz
