template<class T>struct A{T f(int x){for(;x;)if(x--)return T{1,2};return T{};}};// note
struct P{int a,b;};int sum(int n){A<P> a;int s=0;while(n--)s+=a.f(n).b*n;return s;}
