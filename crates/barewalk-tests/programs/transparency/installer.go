// Added to a program, this installs barewalk once Go's runtime has its own handlers.
package main

// #include <barewalk.h>
import "C"

func init() {
	if C.barewalk_install(nil) != 0 {
		panic("barewalk_install")
	}
}
