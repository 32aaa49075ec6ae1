#include "pipeline/settings.hpp"
