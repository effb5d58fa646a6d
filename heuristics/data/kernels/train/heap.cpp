// A simulation of discrete events, queued in a binary heap.
#include <utility>
#include <vector>

#include "../workload.h"

enum { PENDING = 2000, ROUNDS = 190000 };

template <typename T> class Heap {
  public:
    void push(const T &item) {
        items.push_back(item);
        for (size_t at = items.size() - 1; at && items[at] < items[parent(at)]; at = parent(at))
            std::swap(items[at], items[parent(at)]);
    }

    T pop() {
        T first = items.front();
        items.front() = items.back();
        items.pop_back();
        for (size_t at = 0, child; (child = 2 * at + 1) < items.size(); at = child) {
            if (child + 1 < items.size() && items[child + 1] < items[child]) child++;
            if (!(items[child] < items[at])) break;
            std::swap(items[at], items[child]);
        }
        return first;
    }

  private:
    static size_t parent(size_t at) { return (at - 1) / 2; }
    std::vector<T> items;
};

struct Event {
    uint64_t time;
    int actor;
    bool operator<(const Event &other) const { return time != other.time ? time < other.time : actor < other.actor; }
};

int main() {
    Heap<Event> queue;
    for (int actor = 0; actor < PENDING; actor++) queue.push({random_below(10000), actor});
    for (int round = 0; round < ROUNDS; round++) {
        Event event = queue.pop();
        record(event.time + event.actor);
        queue.push({event.time + 1 + random_below(10000), event.actor});
    }
    return report();
}
