// Crashes in an inlined function. The tests find each line by the word in its comment.
#ifndef PRICE
#define PRICE 3
#endif

namespace shop {
struct Cart {
    volatile int *items;
    __attribute__((always_inline)) int peek() const {
        return *items; // fault
    }
    __attribute__((noinline)) int add(int count);
};

int Cart::add(int count) {
    int first = peek(); // inlined
    return first * PRICE + count;
}
} // namespace shop

volatile int total;

extern "C" __attribute__((noinline)) void checkout(shop::Cart *cart) {
    cart->add(total); // call
    total = 1;
}

int main() {
    shop::Cart cart{nullptr};
    checkout(&cart);
    return total;
}
