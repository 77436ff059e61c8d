// clang's wrapper of the CUDA runtime includes this header of cuRAND's, and needs nothing from it.
