#include "analyzer/exports/perfetto/preamble.h"

#include <array>

namespace tinyprof::analyzer::perfetto {
namespace {

// Rises when a reader would need to tell traces apart.
constexpr int64_t trace_format = 1;

// From protobuf's descriptor.proto.
enum class Extension : Tag { extension_set = 1 };
enum class FileSet : Tag { file = 1 };
enum class File : Tag { name = 1, package = 2, dependency = 3, message_type = 4, syntax = 12 };
enum class Type : Tag { name = 1, field = 2, extension = 6 };
enum class Field : Tag { name = 1, extendee = 2, number = 3, label = 4, type = 5, type_name = 6 };
enum class FieldType : uint8_t { uint64 = 4, int32 = 5, boolean = 8, string = 9, message = 11, uint32 = 13 };

struct ArgumentInfo {
  Argument number;
  const char* name;
  FieldType type;
};

constexpr auto all_arguments = std::to_array<ArgumentInfo>({
    {Argument::cmd, "cmd", FieldType::string},
    {Argument::cwd, "cwd", FieldType::string},
    {Argument::pid, "pid", FieldType::int32},
    {Argument::ppid, "ppid", FieldType::int32},
    {Argument::build_ppid, "build_ppid", FieldType::int32},
    {Argument::execed, "execed", FieldType::boolean},
    {Argument::exit_code, "exit_code", FieldType::uint32},
    {Argument::path, "path", FieldType::string},
    {Argument::flags, "flags", FieldType::uint64},
    {Argument::fd, "fd", FieldType::int32},
    {Argument::from, "from", FieldType::string},
    {Argument::to, "to", FieldType::string},
    {Argument::owner_pid, "owner_pid", FieldType::int32},
    {Argument::backend, "backend", FieldType::string},
    {Argument::compiler_category, "compiler_category", FieldType::string},
});

void describe_field(Message<Field>& field, const char* name, Tag number, FieldType type) {
  constexpr int optional = 1;
  field.add_string(Field::name, name);
  field.add_uint32(Field::number, number);
  field.add_enum(Field::label, optional);
  field.add_enum(Field::type, static_cast<int>(type));
}

void describe_arguments(Message<File>& file) {
  Message<Type> type(file, File::message_type);
  type.add_string(Type::name, "TinyprofEvent");
  for (const ArgumentInfo& argument : all_arguments) {
    Message<Field> field(type, Type::field);
    describe_field(field, argument.name, static_cast<Tag>(argument.number), argument.type);
  }
}

// Under the name `debug`, the viewer lists the arguments beside debug annotations.
void describe_extension(Message<File>& file) {
  Message<Type> wrapper(file, File::message_type);
  wrapper.add_string(Type::name, "TinyprofExtension");
  Message<Field> field(wrapper, Type::extension);
  describe_field(field, "debug", static_cast<Tag>(TrackEvent::arguments), FieldType::message);
  field.add_string(Field::extendee, ".perfetto.protos.TrackEvent");
  field.add_string(Field::type_name, ".tinyprof.protos.TinyprofEvent");
}

}  // namespace

void write_preamble(Sequence& sequence) {
  sequence.packet([](Message<Packet>& packet) {
    Message<Extension> extension(packet, Packet::extension_descriptor);
    Message<FileSet> set(extension, Extension::extension_set);
    Message<File> file(set, FileSet::file);
    file.add_string(File::name, "tinyprof/event.proto");
    file.add_string(File::package, "tinyprof.protos");
    file.add_string(File::dependency, "protos/perfetto/trace/track_event/track_event.proto");
    describe_arguments(file);
    describe_extension(file);
    file.add_string(File::syntax, "proto2");
  });
  write_attribute(sequence, "version", TINYPROF_VERSION);
  write_attribute(sequence, "trace_format", trace_format);

  // Heap dumps are stamped with the coarse clock, and are dropped unless it is tied to the trace's.
  sequence.packet([](Message<Packet>& packet) {
    constexpr uint32_t monotonic_coarse = 4;
    constexpr uint32_t boottime = 6;
    Message<ClockSnapshot> snapshot(packet, Packet::clock_snapshot);
    for (const uint32_t id : {boottime, monotonic_coarse}) {
      Message<Clock> clock(snapshot, ClockSnapshot::clocks);
      clock.add_uint32(Clock::id, id);
      clock.add_uint64(Clock::timestamp, 0);
    }
  });
}

void write_attribute(Sequence& sequence, const std::string& key, const std::variant<int64_t, std::string>& value) {
  sequence.packet([&](Message<Packet>& packet) {
    Message<Attributes> attributes(packet, Packet::trace_attributes);
    Message<Attribute> attribute(attributes, Attributes::attribute);
    attribute.add_string(Attribute::key, "tinyprof." + key);
    if (const auto* text = std::get_if<std::string>(&value)) {
      add_text(attribute, Attribute::string_value, *text);
    } else {
      attribute.add_int64(Attribute::long_value, std::get<int64_t>(value));
    }
  });
}

}  // namespace tinyprof::analyzer::perfetto
