// Added to a program, this makes the runtime start its threads through the C library.
package main

import "C"
