package pulsariceberg;

import java.lang.invoke.MethodType;
import java.lang.reflect.Field;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;

/** Reaches the parts of Pulsar's runtime whose classes a sink cannot name. */
final class Internals {
    /** The releases whose runtime has every field and method that the shim reaches for. */
    static final String SUPPORTED = "3.0 to 4.2";

    private Internals() {}

    /** The runtime is not one that the shim knows. */
    static final class Unsupported extends IllegalStateException {
        private static final long serialVersionUID = 1;

        Unsupported(String lack, Throwable cause) {
            super("this sink runs in the functions worker of Pulsar " + SUPPORTED + ", and this one has " + lack
                    + ": start the engine with `pulsar-iceberg-sink run` instead", cause);
        }
    }

    static Object get(Object owner, String name) {
        for (Class<?> type = owner.getClass(); type != null; type = type.getSuperclass()) {
            for (Field field : type.getDeclaredFields()) {
                if (field.getName().equals(name)) {
                    return read(field, owner);
                }
            }
        }
        throw new Unsupported("no field " + name + " in " + owner.getClass().getName(), null);
    }

    private static Object read(Field field, Object owner) {
        try {
            field.setAccessible(true);
            return field.get(owner);
        } catch (IllegalAccessException | RuntimeException e) {
            throw new Unsupported("no access to " + field, e);
        }
    }

    /** Calls the method of that name which takes those arguments, none of which is null. */
    static Object call(Object owner, String name, Object... arguments) {
        for (Class<?> type = owner.getClass(); type != null; type = type.getSuperclass()) {
            for (Method method : type.getDeclaredMethods()) {
                if (method.getName().equals(name) && takes(method, arguments)) {
                    return invoke(method, owner, arguments);
                }
            }
        }
        throw new Unsupported("no method " + name + " in " + owner.getClass().getName(), null);
    }

    private static boolean takes(Method method, Object[] arguments) {
        Class<?>[] types = MethodType.methodType(void.class, method.getParameterTypes()).wrap().parameterArray();
        boolean takes = types.length == arguments.length;
        for (int i = 0; takes && i < types.length; i++) {
            takes = types[i].isInstance(arguments[i]);
        }
        return takes;
    }

    private static Object invoke(Method method, Object owner, Object[] arguments) {
        try {
            method.setAccessible(true);
            return method.invoke(owner, arguments);
        } catch (InvocationTargetException e) {
            throw new IllegalStateException(method.getName() + " failed", e.getCause());
        } catch (IllegalAccessException | RuntimeException e) {
            throw new Unsupported("no access to " + method, e);
        }
    }
}
