// On the host, one header stands in for those of cooperative groups.
#include "../cooperative_groups.h"
