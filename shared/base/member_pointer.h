// A readable name for a pointer to a data member.
#pragma once

namespace tinyprof {

template <class Owner, class Value>
using MemberPointer = Value Owner::*;

}  // namespace tinyprof
