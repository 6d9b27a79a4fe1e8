// A copy-on-write ordered map, which lets the core freeze its state in constant time.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <span>
#include <utility>
#include <vector>

namespace berth {

// A B+ tree with value semantics. Copies share their chunks (the tree's nodes), so a copy takes
// constant time, and a later change copies only the chunks on its path. Different copies may be
// used from different threads without locks.
//
// A pointer into the map is valid until the map's next change. Chunks are dropped when empty and
// never merged, which suits keys that are added and removed roughly in order.
template <class Key, class Value, size_t kFanOut = 32>
class CowMap {
 public:
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  // The value with the greatest key that is not above `key`, or null.
  const Value* Floor(const Key& key) const {
    const auto [leaf, at] = FloorEntry(key);
    return leaf == nullptr ? nullptr : &leaf->values[at];
  }

  const Value* Find(const Key& key) const {
    const auto [leaf, at] = FloorEntry(key);
    return leaf != nullptr && leaf->keys[at] == key ? &leaf->values[at] : nullptr;
  }

  // `key` must be present.
  Value& Mutable(const Key& key) {
    Chunk* chunk = &root_.Unshare();
    while (!chunk->IsLeaf()) chunk = &chunk->children[chunk->CountUpTo(key) - 1].Unshare();
    return chunk->values[chunk->CountUpTo(key) - 1];
  }

  void Set(const Key& key, Value value) {
    if (!root_) root_ = Ref(new Chunk);
    if (Ref sibling = Insert(root_.Unshare(), key, std::move(value), /*rightmost=*/true)) {
      Ref parent(new Chunk);
      parent.Unshare().keys = {root_->keys.front(), sibling->keys.front()};
      parent.Unshare().children = {std::move(root_), std::move(sibling)};
      root_ = std::move(parent);
    }
  }

  void Erase(const Key& key) {
    if (Find(key) == nullptr) return;
    Remove(root_.Unshare(), key);
    if (--size_ == 0) root_ = Ref();
    while (root_ && root_->children.size() == 1) root_ = Ref(root_->children.front());
  }

  // Calls `visit(value)` in key order from `from` on, until it returns false.
  template <class Visit>
  void Scan(const Key& from, Visit visit) const {
    if (root_) Walk(*root_, &from, visit);
  }

  // Like Scan, but in descending order from the greatest key that is not above `from`.
  template <class Visit>
  void ScanDown(const Key& from, Visit visit) const {
    if (root_) WalkDown(*root_, from, visit);
  }

  // Like Scan, but calls `visit(std::span<const Value>)` with a few neighbours at a time.
  template <class Visit>
  void ScanInBatches(const Key& from, Visit visit) const {
    if (root_) WalkLeaves(*root_, &from, visit);
  }

  template <class Visit>
  void ForEach(Visit visit) const {
    auto always = [&](const Value& value) {
      visit(value);
      return true;
    };
    if (root_) Walk(*root_, nullptr, always);
  }

 private:
  struct Chunk;

  // A reference-counted pointer to a chunk. std::shared_ptr will not do: its use_count() is a
  // relaxed load, so this thread's writes to a chunk could race with the reads of a thread that has
  // just released it.
  class Ref {
   public:
    Ref() = default;
    explicit Ref(Chunk* chunk) : chunk_(chunk) {}
    Ref(const Ref& other) : chunk_(other.chunk_) {
      if (chunk_ != nullptr) chunk_->owners.fetch_add(1, std::memory_order_relaxed);
    }
    Ref(Ref&& other) noexcept : chunk_(std::exchange(other.chunk_, nullptr)) {}
    Ref& operator=(Ref other) noexcept {
      std::swap(chunk_, other.chunk_);
      return *this;
    }
    ~Ref() {
      if (chunk_ != nullptr && chunk_->owners.fetch_sub(1, std::memory_order_acq_rel) == 1) {
        delete chunk_;
      }
    }

    explicit operator bool() const { return chunk_ != nullptr; }
    const Chunk& operator*() const { return *chunk_; }
    const Chunk* operator->() const { return chunk_; }

    // Returns the chunk for writing, after copying it if another map shares it.
    Chunk& Unshare() {
      if (chunk_->owners.load(std::memory_order_acquire) != 1) {
        *this = Ref(new Chunk{chunk_->keys, chunk_->values, chunk_->children});
      }
      return *chunk_;
    }

   private:
    Chunk* chunk_ = nullptr;
  };

  struct Chunk {
    std::vector<Key> keys;  // In an inner chunk, the least key below each child.
    std::vector<Value> values;
    std::vector<Ref> children;
    std::atomic<uint32_t> owners = 1;

    bool IsLeaf() const { return children.empty(); }
    // The number of keys that are less than or equal to `key`.
    size_t CountUpTo(const Key& key) const {
      if (keys.empty() || !(key < keys.back())) return keys.size();
      return std::upper_bound(keys.begin(), keys.end(), key) - keys.begin();
    }
  };

  std::pair<const Chunk*, size_t> FloorEntry(const Key& key) const {
    if (!root_ || key < root_->keys.front()) return {nullptr, 0};
    const Chunk* chunk = &*root_;
    while (!chunk->IsLeaf()) chunk = &*chunk->children[chunk->CountUpTo(key) - 1];
    return {chunk, chunk->CountUpTo(key) - 1};
  }

  // Returns the new right sibling if `chunk` had to be split.
  Ref Insert(Chunk& chunk, const Key& key, Value&& value, bool rightmost) {
    size_t at = chunk.CountUpTo(key);
    if (chunk.IsLeaf()) {
      if (at > 0 && chunk.keys[at - 1] == key) {
        chunk.values[at - 1] = std::move(value);
        return Ref();
      }
      InsertAt(chunk.keys, at, key);
      InsertAt(chunk.values, at, std::move(value));
      ++size_;
    } else {
      if (at == 0) chunk.keys[at++] = key;
      Ref sibling = Insert(chunk.children[at - 1].Unshare(), key, std::move(value),
                           rightmost && at == chunk.keys.size());
      if (!sibling) return Ref();
      InsertAt(chunk.keys, at, sibling->keys.front());
      InsertAt(chunk.children, at, std::move(sibling));
    }
    if (chunk.keys.size() <= kFanOut) return Ref();
    // When the key is the greatest in the map, the old chunk stays full. Otherwise ascending keys
    // would leave every chunk half empty.
    const size_t keep = rightmost && at == kFanOut ? kFanOut : kFanOut / 2;
    return Ref(new Chunk{TakeFrom(chunk.keys, keep), TakeFrom(chunk.values, keep),
                         TakeFrom(chunk.children, keep)});
  }

  static void Remove(Chunk& chunk, const Key& key) {
    const size_t at = chunk.CountUpTo(key) - 1;
    if (chunk.IsLeaf()) {
      chunk.values.erase(chunk.values.begin() + at);
    } else {
      Chunk& child = chunk.children[at].Unshare();
      Remove(child, key);
      if (!child.keys.empty()) {
        chunk.keys[at] = child.keys.front();
        return;
      }
      chunk.children.erase(chunk.children.begin() + at);
    }
    chunk.keys.erase(chunk.keys.begin() + at);
  }

  template <class Visit>
  static bool WalkLeaves(const Chunk& chunk, const Key* from, Visit& visit) {
    size_t at = from == nullptr ? 0 : chunk.CountUpTo(*from);
    if (at > 0 && (!chunk.IsLeaf() || chunk.keys[at - 1] == *from)) --at;
    if (chunk.IsLeaf()) return visit(std::span(chunk.values).subspan(at));
    for (; at < chunk.keys.size(); ++at, from = nullptr) {
      if (!WalkLeaves(*chunk.children[at], from, visit)) return false;
    }
    return true;
  }

  template <class Visit>
  static bool Walk(const Chunk& chunk, const Key* from, Visit& visit) {
    auto each = [&](std::span<const Value> values) {
      return std::all_of(values.begin(), values.end(), std::ref(visit));
    };
    return WalkLeaves(chunk, from, each);
  }

  template <class Visit>
  static bool WalkDown(const Chunk& chunk, const Key& from, Visit& visit) {
    for (size_t at = chunk.CountUpTo(from); at-- > 0;) {
      if (!(chunk.IsLeaf() ? visit(chunk.values[at]) : WalkDown(*chunk.children[at], from, visit)))
        return false;
    }
    return true;
  }

  template <class T>
  static void InsertAt(std::vector<T>& items, size_t at, T item) {
    items.reserve(kFanOut + 1);  // Doubling would waste half of a full chunk.
    items.insert(items.begin() + at, std::move(item));
  }

  template <class T>
  static std::vector<T> TakeFrom(std::vector<T>& items, size_t keep) {
    if (items.empty()) return {};
    std::vector<T> taken(std::make_move_iterator(items.begin() + keep),
                         std::make_move_iterator(items.end()));
    items.erase(items.begin() + keep, items.end());
    return taken;
  }

  Ref root_;
  size_t size_ = 0;
};

}  // namespace berth
