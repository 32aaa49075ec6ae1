#pragma once

#include "sinks/analysis/flame.hpp"
