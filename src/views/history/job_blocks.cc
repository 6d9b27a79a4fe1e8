#include "views/history/job_blocks.h"

#include <array>

#include "base/strings.h"
#include "berth/stored/job_block.pb.h"

namespace berth {
namespace {

using VisitSettled = std::function<void(uint64_t sequence, const JobColumns&)>;

// Visits the records that settled after log row `sealed`, the latest first. `source` is a Database
// or Readers.
template <class Source>
Status ScanUnsealed(Source& source, int64_t sealed, const VisitSettled& visit) {
  return source.Scan(
      "SELECT sequence, number, idx, members, step, state, submit_time_us, end_time_us, queue, "
      "job_set, name, owner, node, gang FROM jobs ORDER BY rowid DESC",
      {}, [&](const SqlRow& row) {
        const int64_t sequence = row.Integer(0);
        if (sequence <= sealed) return false;
        const auto small = [&](int column) { return static_cast<uint32_t>(row.Integer(column)); };
        visit(sequence,
              {{static_cast<uint64_t>(row.Integer(1)), small(2), small(3), std::max(small(4), 1U)},
               small(4) != 0,
               static_cast<v1::JobState>(small(5)),
               row.Integer(6),
               row.Integer(7),
               row.Bytes(8),
               row.Bytes(9),
               row.Bytes(10),
               row.Bytes(11),
               row.Bytes(12),
               row.Bytes(13)});
        return true;
      });
}

// Delta coding of one column. The arithmetic is unsigned and wraps around, so it cannot overflow.
class DeltaCoder {
 public:
  int64_t Encode(uint64_t value) {
    return static_cast<int64_t>(value - std::exchange(last_, value));
  }
  int64_t Decode(int64_t difference) { return static_cast<int64_t>(last_ += difference); }

 private:
  uint64_t last_ = 0;
};

class BlockWriter {
 public:
  size_t rows() const { return block_.numbers_size(); }

  void Add(uint64_t sequence, const JobColumns& job) {
    block_.add_numbers(numbers_.Encode(job.members.number));
    block_.add_sequences(sequences_.Encode(sequence));
    block_.add_submit_times_us(submit_times_.Encode(job.submit_time_us));
    block_.add_end_times_us(end_times_.Encode(job.end_time_us));
    block_.add_indexes(job.members.index);
    block_.add_members(job.members.count);
    block_.add_steps(job.is_array ? job.members.step : 0);
    block_.add_states(job.state);
    block_.add_queues(IndexOf(job.queue));
    block_.add_job_sets(IndexOf(job.job_set));
    block_.add_names(IndexOf(job.name));
    block_.add_owners(IndexOf(job.owner));
    block_.add_nodes(IndexOf(job.node));
    block_.add_gangs(IndexOf(job.gang));
    last_sequence_ = std::max(last_sequence_, sequence);
    first_number_ = std::min(first_number_, job.members.number);
    last_number_ = std::max(last_number_, job.members.number);
    last_submit_time_us_ = std::max(last_submit_time_us_, job.submit_time_us);
  }

  Status Store(Database& database) const {
    return database.Run("INSERT INTO job_blocks VALUES (?, ?, ?, ?, ?)",
                        {last_sequence_, first_number_, last_number_, last_submit_time_us_,
                         Blob{block_.SerializeAsString()}});
  }

 private:
  // Strings are dictionary-coded: a column holds indexes into the block's `words`.
  uint32_t IndexOf(std::string_view word) {
    const auto [entry, is_new] = word_indexes_.try_emplace(word, word_indexes_.size());
    if (is_new) block_.add_words(entry->first);
    return entry->second;
  }

  stored::JobBlock block_;
  StringMap<uint32_t> word_indexes_;
  DeltaCoder numbers_, sequences_, submit_times_, end_times_;
  uint64_t last_sequence_ = 0;
  uint64_t first_number_ = UINT64_MAX;
  uint64_t last_number_ = 0;
  int64_t last_submit_time_us_ = 0;
};

// Checks that all columns have the same length and only valid values, which ReadBlock relies on.
bool IsValidBlock(const stored::JobBlock& block) {
  const int rows = block.numbers_size();
  const auto has = [&](const auto& column, uint32_t least, uint32_t most) {
    return column.size() == rows && std::ranges::all_of(column, [&](uint32_t value) {
             return least <= value && value <= most;
           });
  };
  const auto has_words = [&](const auto* column) {
    return !block.words().empty() && has(*column, 0, block.words_size() - 1);
  };
  return std::ranges::count(
             std::array{block.sequences_size(), block.submit_times_us_size(),
                        block.end_times_us_size(), block.indexes_size(), block.steps_size()},
             rows) == 5 &&
         has(block.members(), 1, UINT32_MAX) && has(block.states(), 0, v1::JobState_MAX) &&
         std::ranges::all_of(std::array{&block.queues(), &block.job_sets(), &block.names(),
                                        &block.owners(), &block.nodes(), &block.gangs()},
                             has_words);
}

void ReadBlock(const stored::JobBlock& block, const VisitSettled& visit) {
  const std::vector<std::string_view> words(block.words().begin(), block.words().end());
  DeltaCoder numbers;
  DeltaCoder sequences;
  DeltaCoder submit_times;
  DeltaCoder end_times;
  for (int at = 0; at < block.numbers_size(); ++at) {
    visit(sequences.Decode(block.sequences(at)),
          {{static_cast<uint64_t>(numbers.Decode(block.numbers(at))), block.indexes(at),
            block.members(at), std::max(block.steps(at), 1U)},
           block.steps(at) != 0,
           static_cast<v1::JobState>(block.states(at)),
           submit_times.Decode(block.submit_times_us(at)),
           end_times.Decode(block.end_times_us(at)),
           words[block.queues(at)],
           words[block.job_sets(at)],
           words[block.names(at)],
           words[block.owners(at)],
           words[block.nodes(at)],
           words[block.gangs(at)]});
  }
}

}  // namespace

Result<size_t> SealJobBlock(Database& database) {
  ASSIGN_OR_RETURN(const int64_t sealed,
                   database.QueryInteger("SELECT max(last_sequence) FROM job_blocks"));
  BlockWriter writer;
  RETURN_IF_ERROR(ScanUnsealed(database, sealed, std::bind_front(&BlockWriter::Add, &writer)));
  if (writer.rows() < kRowsPerBlock) return writer.rows();
  RETURN_IF_ERROR(writer.Store(database));
  return 0;
}

Result<int64_t> ExpireJobBlocks(Database& database) {
  return database.Change(
      "DELETE FROM job_blocks WHERE last_sequence IN (SELECT last_sequence FROM job_blocks WHERE "
      "last_sequence < coalesce((SELECT sequence FROM jobs ORDER BY rowid LIMIT 1), ?) LIMIT 20)",
      {INT64_MAX});
}

Status ScanJobBlocks(const ReaderPool& readers, uint64_t through, const JobBounds& bounds,
                     const std::function<void(const JobColumns&)>& visit) {
  uint64_t oldest = 0;
  int64_t sealed = 0;
  RETURN_IF_ERROR(
      readers.Query("SELECT (SELECT sequence FROM jobs ORDER BY rowid LIMIT 1), "
                    "(SELECT max(last_sequence) FROM job_blocks)",
                    {}, [&](const SqlRow& row) {
                      oldest = row.Integer(0);
                      sealed = row.Integer(1);
                      return false;
                    }));
  if (oldest == 0) return Ok();
  const VisitSettled take = [&](uint64_t sequence, const JobColumns& job) {
    if (oldest <= sequence && sequence <= through) visit(job);
  };
  // If a block is sealed during this scan, its records are read here, from the table, and the query
  // below skips the block.
  RETURN_IF_ERROR(ScanUnsealed(readers, sealed, take));

  stored::JobBlock block;
  bool intact = true;
  RETURN_IF_ERROR(
      readers.Scan("SELECT block FROM job_blocks WHERE last_sequence <= ? AND last_number >= ? AND "
                   "first_number <= ? AND last_submit_time_us >= ? ORDER BY last_sequence DESC",
                   {sealed, bounds.first_number, bounds.last_number, bounds.since_time_us},
                   [&](const SqlRow& row) {
                     const std::string_view bytes = row.Bytes(0);
                     intact = block.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) &&
                              IsValidBlock(block);
                     if (intact) ReadBlock(block, take);
                     return intact;
                   }));
  return intact ? Ok() : Error(Code::kDataLoss, "a block of jobs in history is damaged");
}

}  // namespace berth
