// The documents of the REST API, as Hadoop writes them when it runs the CapacityScheduler. The
// functions that take a Context must run on the core's thread.
#pragma once

#include <boost/json/value.hpp>

#include "api/yarn/resource_manager/context.h"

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

// Returns the object {name: value}. Boost's brace initialization could take that for an array.
Json ObjectWith(std::string_view name, Json value);

// Writes a document as Hadoop does in XML: each member is an element, and a list repeats its
// element once for each item.
std::string ToXml(std::string_view name, const Json& value);

}  // namespace berth::yarn
