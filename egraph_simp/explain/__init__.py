"""Why a result equals its input, in steps and in pictures. Nothing here runs until it is asked."""
