// Steps, for the pipeline and for pixels that exist already. Memory comes and goes as addresses.
#include "bindings/bindings.h"
#include "cuda/chain_launch.h"
#include "cuda/device.h"
#include "steps/chains.h"
#include "steps/cpu.h"
#include "steps/maps.h"

namespace filmstrip::bindings {
namespace {

using namespace py::literals;

template <typename Enum>
Enum enum_of(const py::handle& step, const char* name, Enum last) {
  const auto number = step.attr(name).cast<uint8_t>();
  if (number > static_cast<uint8_t>(last)) throw std::logic_error(std::string("unknown ") + name);
  return static_cast<Enum>(number);
}

// `planned` holds the Steps of transforms/_steps/operations.py.
std::shared_ptr<steps::Chains> make_chains(const Array<int64_t>& sizes, const Array<bool>& bytes,
                                           const py::sequence& planned) {
  std::vector<py::array> arrays;
  std::vector<steps::PlannedStep> all;
  for (const py::handle step : planned) {
    const Array<int64_t> samples(step.attr("samples"));
    const Array<uint8_t> operations(step.attr("operations"));
    const Array<float> numbers(step.attr("numbers"));
    const py::object given_sizes = step.attr("sizes");
    const Array<int64_t> results =
        given_sizes.is_none() ? Array<int64_t>() : Array<int64_t>(given_sizes);
    if (operations.size() != samples.size() || numbers.ndim() != 2 ||
        numbers.shape(0) != samples.size() ||
        (!given_sizes.is_none() && results.size() != 2 * samples.size())) {
      throw std::logic_error("a step needs a row of each array for each of its samples");
    }
    arrays.insert(arrays.end(), {samples, operations, numbers, results});
    steps::Step common{};
    common.grey = enum_of(step, "grey", steps::Grey::kTruncated);
    common.filter = enum_of(step, "filter", Filter::kArea);
    common.border = enum_of(step, "border", steps::Border::kSymmetric);
    common.bytes = step.attr("bytes").cast<bool>();
    common.count = static_cast<int>(numbers.shape(1));
    const auto* pairs = reinterpret_cast<const int64_t (*)[2]>(results.data());
    all.push_back({span_of(samples), operations.data(), given_sizes.is_none() ? nullptr : pairs,
                   numbers.data(), common});
  }
  const Array<bool> each(
      py::module_::import("numpy").attr("broadcast_to")(bytes, sizes.size() / 2));
  return std::make_shared<steps::Chains>(span_of(sizes), span_of(each), all);
}

// The inputs lie end to end, as the outputs do.
std::vector<steps::Chain> bind_chains(const steps::Chains& chains, uintptr_t input,
                                      const Canvas& output) {
  std::vector<steps::Chain> bound;
  for (size_t sample = 0; sample < chains.size(); ++sample) {
    steps::Chain& chain = bound.emplace_back(chains.chain(sample, output.after(sample)));
    if (chain.empty()) throw std::logic_error("a sample has no steps");
    chain.input.pixels = reinterpret_cast<void*>(input);
    input += chain.input.bytes();
  }
  return bound;
}

steps::Mix make_mix(const py::tuple& first, int samples, std::array<int, 4> box, float share) {
  const steps::Mix mix{canvas_of(first), samples, {box[0], box[1], box[2], box[3]}, share};
  if (samples < 1 || mix.box.empty() || std::min(box[0], box[1]) < 0 || box[2] > mix.first.width ||
      box[3] > mix.first.height) {
    throw std::logic_error("a mix needs samples, and a box within them");
  }
  return mix;
}

template <typename From, typename To>
void bind_move_map(py::module_& module) {
  using Input = py::array_t<From, py::array::c_style>;
  using Output = py::array_t<To, py::array::c_style>;
  const auto move = [](const Input& input, Output& output, const Array<double>& homography,
                       std::array<double, 4> box, uint8_t border, To fill) {
    if (input.ndim() != 2 || !input.size() || output.ndim() != 2 || homography.size() != 9) {
      throw std::logic_error("a map has rows and columns, and a homography nine numbers");
    }
    steps::MapMove move{{}, {box[0], box[1], box[2], box[3]}, static_cast<steps::Border>(border)};
    std::copy_n(homography.data(), 9, move.homography);
    const steps::Map<const From> from{input.data(), int(input.shape(1)), int(input.shape(0))};
    const steps::Map<To> to{output.mutable_data(), int(output.shape(1)), int(output.shape(0))};
    const WithoutGil released;
    steps::move_map(move, from, fill, to);
  };
  module.def("move_map", move, "input"_a.noconvert(), "output"_a.noconvert(), "homography"_a,
             "visible"_a, "border"_a, "fill"_a);
}

}  // namespace

void bind_steps(py::module_& module) {
  py::class_<steps::Chains, std::shared_ptr<steps::Chains>>(module, "Chains")
      .def(py::init(&make_chains), "sizes"_a, "bytes"_a, "steps"_a)
      .def(
          "run",
          [](const steps::Chains& chains, uintptr_t input, const py::tuple& output,
             const std::string& kernel) {
            steps::CpuRunner runner(instruction_set(kernel));
            const std::vector<steps::Chain> bound = bind_chains(chains, input, canvas_of(output));
            const WithoutGil released;
            for (const steps::Chain& chain : bound) runner.run(chain);
          },
          "input"_a, "output"_a, "kernel"_a);

  py::class_<cuda::ChainLaunch>(module, "ChainLaunch")
      .def(py::init([](const steps::Chains& chains, uintptr_t input, const py::tuple& output) {
             return cuda::ChainLaunch(bind_chains(chains, input, canvas_of(output)));
           }),
           "chains"_a, "input"_a, "output"_a, py::keep_alive<1, 2>())
      .def_property_readonly("table_bytes", &cuda::ChainLaunch::table_bytes)
      .def_property_readonly("scratch_bytes", &cuda::ChainLaunch::scratch_bytes)
      .def("write_table",
           [](cuda::ChainLaunch& launch, uintptr_t staged, uintptr_t table, uintptr_t scratch) {
             const auto at = [](uintptr_t address) { return reinterpret_cast<uint8_t*>(address); };
             launch.write_table(at(staged), at(table), at(scratch));
           })
      .def(
          "launch",
          [](const cuda::ChainLaunch& launch, const cuda::Device& device, uintptr_t stream) {
            const cuda::Device::Scope scope(device);
            launch.launch(device.kernels(), reinterpret_cast<cuda::StreamHandle>(stream));
          },
          py::call_guard<WithoutGil>());

  py::class_<steps::Mix>(module, "Mix")
      .def(py::init(&make_mix), "first"_a, "samples"_a, "box"_a, "share"_a)
      .def("run", steps::mix, py::call_guard<WithoutGil>())
      .def(
          "launch",
          [](const steps::Mix& mix, const cuda::Device& device, uintptr_t stream) {
            const cuda::Device::Scope scope(device);
            device.kernels().mix(mix, reinterpret_cast<cuda::StreamHandle>(stream));
          },
          py::call_guard<WithoutGil>());

  bind_move_map<uint8_t, int64_t>(module);
  bind_move_map<uint16_t, int64_t>(module);
  bind_move_map<int64_t, int64_t>(module);
  bind_move_map<uint8_t, uint8_t>(module);
  bind_move_map<float, float>(module);
}

}  // namespace filmstrip::bindings
