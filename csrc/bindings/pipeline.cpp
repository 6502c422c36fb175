// The pipeline and its batches.
#include "pipeline/pipeline.h"

#include "bindings/source.h"
#include "pipeline/cpu_backend.h"

namespace filmstrip::bindings {
namespace {

using namespace py::literals;
using Seconds = std::chrono::duration<double>;

constexpr Seconds kSignalInterval(0.05);

// Python's share of a pipeline. The loader and each unfinished batch hold one, so the threads stop
// only when the last of them has done.
class Handle {
 public:
  using Formats = std::vector<std::shared_ptr<hevc::TileFormat>>;

  Handle(Formats formats, const Backend& backend, const Pipeline::Options& options,
         py::object free_memory)
      : formats_(std::move(formats)), free_memory_(std::move(free_memory)) {
    std::vector<const hevc::TileFormat*> borrowed;
    for (const auto& format : formats_) {
      format->require_tile_size();
      borrowed.push_back(format.get());
    }
    const WithoutGil released;
    pipeline_ = make_process_local<Pipeline>(std::move(borrowed), backend, options);
  }

  ~Handle() {
    const WithoutGil released;
    pipeline_.reset();
  }

  bool usable() const { return getpid() == owner_; }

  Pipeline& get() const {
    if (!usable()) throw DeviceError("an iterator cannot be used after a fork: start a new one");
    return *pipeline_;
  }

  // Makes a call again if the device refused memory, after asking Python to free some.
  template <typename Call>
  auto with_memory(Call call) const {
    try {
      return call();
    } catch (const OutOfMemory&) {
      if (!free_memory_.is_none()) free_memory_();
    }
    get().resume_warps();
    return call();
  }

 private:
  Formats formats_;
  py::object free_memory_;
  const pid_t owner_ = getpid();
  std::shared_ptr<Pipeline> pipeline_;
};

// A pushed batch. It holds the outputs' owner, so they cannot be freed while threads write them.
class Ticket {
 public:
  Ticket(std::shared_ptr<Handle> handle, std::shared_ptr<Batch> batch, py::object outputs)
      : handle_(std::move(handle)), batch_(std::move(batch)), outputs_(std::move(outputs)) {}

  ~Ticket() { cancel(); }

  std::optional<std::map<size_t, const char*>> pull(double timeout) {
    return handle_->with_memory([&] { return wait(timeout); });
  }

  void cancel() {
    if (!outputs_ || !handle_->usable()) return;
    {
      const WithoutGil released;
      handle_->get().cancel(*batch_);
    }
    outputs_ = py::object();
  }

 private:
  std::optional<std::map<size_t, const char*>> wait(double timeout) {
    const auto start = std::chrono::steady_clock::now();
    Pipeline& pipeline = handle_->get();
    // Letting go of the GIL for a batch that is ready could cost a whole switch interval.
    for (bool ready = pipeline.pull(*batch_, Seconds(0)); !ready;) {
      if (PyErr_CheckSignals()) throw py::error_already_set();
      const Seconds left = Seconds(timeout) - (std::chrono::steady_clock::now() - start);
      if (left.count() <= 0) return std::nullopt;
      const WithoutGil released;
      ready = pipeline.pull(*batch_, std::min(left, kSignalInterval));
    }
    outputs_ = py::object();
    return batch_->damage;
  }

  std::shared_ptr<Handle> handle_;
  std::shared_ptr<Batch> batch_;
  py::object outputs_;
};

// Borrows a view's arrays, keeping any that had to be converted.
class PlanReader {
 public:
  explicit PlanReader(size_t samples) : samples_(samples) {}

  Request::View read(const py::tuple& view) {
    const py::object plan = view[0];
    Plan result{};
    borrow(plan, "homography", result.homography);
    borrow(plan, "window", result.window);
    borrow(plan, "visible", result.visible);
    borrow(plan, "filter", result.filter);
    borrow(plan, "antialias", result.antialias);
    borrow(plan, "colour", result.colour);
    borrow(plan, "tint", result.tint);
    borrow(plan, "bias", result.bias);
    borrow(plan, "scale", result.scale);
    borrow(plan, "fill", result.fill);
    using Chains = std::shared_ptr<steps::Chains>;
    return {result, view.size() > 6 ? view[6].cast<Chains>() : nullptr, canvas_of(view, 1)};
  }

 private:
  template <typename Row>
  void borrow(const py::object& plan, const char* name, const Row*& rows) {
    const Array<std::remove_extent_t<Row>> array(plan.attr(name));
    if (static_cast<size_t>(array.nbytes()) != samples_ * sizeof(Row)) {
      throw std::logic_error(std::string("the plan's ") + name + " has the wrong shape");
    }
    rows = reinterpret_cast<const Row*>(array.data());
    arrays_.push_back(array);
  }

  size_t samples_;
  std::vector<py::array> arrays_;
};

std::unique_ptr<Ticket> push(const std::shared_ptr<Handle>& handle, const py::list& sources,
                             const Array<int64_t>& rows, const std::vector<py::tuple>& views,
                             py::object outputs,
                             const std::vector<std::shared_ptr<Piece>>& fetched) {
  const size_t samples = rows.size();
  if (sources.size() != samples || (!fetched.empty() && fetched.size() != samples)) {
    throw std::logic_error("each row needs a source");
  }
  std::vector<Request::Image> images;
  for (size_t i = 0; i < samples; ++i) {
    const bool same = i > 0 && sources[i].is(sources[i - 1]);
    images.push_back({same ? images.back().source : &sources[i].cast<const Source&>().tiles,
                      static_cast<size_t>(rows.data()[i]), fetched.empty() ? nullptr : fetched[i]});
  }
  PlanReader reader(samples);
  std::vector<Request::View> plans;
  for (const py::tuple& view : views) plans.push_back(reader.read(view));
  auto batch = handle->with_memory([&] { return handle->get().push({images, plans}); });
  return std::make_unique<Ticket>(handle, std::move(batch), std::move(outputs));
}

py::dict stats(const Handle& handle) {
  const Pipeline::Stats s = handle.get().stats();
  return py::dict("bytes_read"_a = s.bytes_read, "tiles"_a = s.tiles,
                  "nvdec_tiles"_a = s.hardware_tiles, "cache_hits"_a = s.cache_hits,
                  "cache_bytes"_a = s.cache_bytes, "read_seconds"_a = s.read_seconds,
                  "decode_seconds"_a = s.decode_seconds, "warp_seconds"_a = s.warp_seconds);
}

}  // namespace

void bind_pipeline(py::module_& module) {
  py::class_<Backend>(module, "Backend");
  module.def(
      "cpu_backend",
      [](int threads, const std::string& kernel) {
        return cpu_backend(threads, instruction_set(kernel));
      },
      "threads"_a, "kernel"_a);
  module.def("splice_only_backend", splice_only_backend, "threads"_a, "strip_rows"_a);

  py::class_<Ticket>(module, "Ticket")
      .def("pull", &Ticket::pull, "timeout"_a = INFINITY)
      .def("cancel", &Ticket::cancel);

  py::class_<Handle, std::shared_ptr<Handle>>(module, "Pipeline")
      .def(py::init([](Handle::Formats formats, const Backend& backend, size_t batch_bytes,
                       size_t largest_bytes, size_t stores, size_t cache_bytes,
                       py::object free_memory) {
             return std::make_shared<Handle>(
                 std::move(formats), backend,
                 Pipeline::Options{batch_bytes, largest_bytes, stores, cache_bytes},
                 std::move(free_memory));
           }),
           "formats"_a, "backend"_a, "batch_bytes"_a, "largest_bytes"_a, "stores"_a,
           "cache_bytes"_a, "free_memory"_a = py::none())
      .def("push", push, "sources"_a, "rows"_a, "views"_a, "outputs"_a, "fetched"_a = py::list())
      .def("stats", stats)
      .def_property_readonly("usable", &Handle::usable);
}

}  // namespace filmstrip::bindings
