// The documents of the REST API, in the capacity scheduler's terms.
#pragma once

#include <boost/json/value.hpp>

#include "api/yarn/context.h"

namespace berth::yarn {

using Json = boost::json::value;

Json InfoJson(const Context& context, Time start_time);
Json MetricsJson(Context& context);
Json SchedulerJson(Context& context);
Json ApplicationJson(Context& context, const Application& application);
Json AttemptJson(const Application& application, int32_t number);
Json ContainerJson(const Context& context, const Container& container);
Json NodeJson(const Context& context, const NodeManager& manager);
Json LifetimeJson(Context& context, const Application& application);
Json SizeJson(const wire::Resource& size);

// An object with one member, even if `value` could be read as something else.
Json Named(std::string_view name, Json value);

// As Hadoop spells the same document: an element for each member, and for each item of a list.
std::string ToXml(std::string_view name, const Json& value);

}  // namespace berth::yarn
