// The kernels of examples/hsa/kernels.hip under other names, so that they load at its addresses.

#define scale scalf
#define reverse_tiles reverse_tilez
#include "../../../examples/hsa/kernels.hip"
